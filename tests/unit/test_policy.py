"""The rule of the policy, and the way that an application gets from it."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmlbisect._application.abilities import abilities_of
from dmlbisect._application.settings import FUSION_OFF, SETTINGS, settings_named
from dmlbisect._formats.kit import Carried, GpuFinding, KitResult, Tried
from dmlbisect._kit.policy import merged, own_policy, policy_of
from dmlbisect._kit.way import way_for
from dmlbisect._util import Version

from ..support.results import SHA256, finding

VERDICTS = st.sampled_from(["good", "good", "good", "wrong", "crash", "untestable"])
TRIED = st.builds(Tried, VERDICTS, st.sampled_from([FUSION_OFF, "optimisations off"]))
CARRIED = st.builds(Carried, VERDICTS, st.just("cured.onnx"), st.sampled_from(["c" * 64, "d" * 64]))


def gpu_with(device, *findings):
    return GpuFinding(device, "A GPU", 0x1002, device, "31", device == 0, findings)


@st.composite
def results(draw):
    names = draw(st.sampled_from([("a",), ("a", "b")]))
    findings = (
        finding(
            draw(VERDICTS),
            model=name,
            model_sha256=draw(st.sampled_from([SHA256, SHA256, SHA256, "b" * 64])),
            onnxruntime=draw(st.sampled_from(["1.20.1", "1.24.4"])),
            tried=(*draw(st.lists(TRIED, max_size=2, unique_by=lambda each: each.setting)),),
            carried=draw(st.none() | CARRIED),
        )
        for name in names[: draw(st.sampled_from([0, 1, 2, 2]))]  # It may have died on the way.
    )
    return KitResult(
        SHA256, "0.2.0", "", names, gpus=(gpu_with(draw(st.integers(0, 1)), *findings),)
    )


def works(advice, each):
    """Tells whether a finding shows the advice to work, or shows that it is not needed."""
    if advice["use"] == "setting" and each.fails:
        return Tried("good", advice["setting"]) in each.tried
    if advice["use"] == "cured-model" and each.fails:
        return each.carried == Carried("good", advice["file"], advice["cured_sha256"])
    return each.verdict == "good"


@given(st.lists(results(), min_size=1, max_size=5))
def test_a_way_is_advised_only_if_every_result_from_that_gpu_shows_it_to_work(sent):
    gpus = policy_of(merged(sent))["gpus"]
    uses = [(gpu["device_id"], gpu["use"]) for gpu in gpus]
    assert uses == [(gpu["device_id"], gpu["use"]) for gpu in policy_of(merged(sent[::-1]))["gpus"]]
    files = {(each.model, each.model_sha256) for r in sent for each in r.gpus[0].models}
    for gpu in gpus:
        own = [result for result in sent if result.gpus[0].device_id == gpu["device_id"]]
        seen = [each for result in own for each in result.gpus[0].models]
        if gpu["use"] not in ("cpu", "unknown"):
            assert {(each.model, each.model_sha256) for each in seen} == files
            assert {each.model for each in seen} == {name for r in sent for name in r.models}
        for label, advice in gpu["models"].items():
            if advice["use"] not in ("cpu", "unknown"):
                name, sha256 = label.split()[0], advice["model_sha256"]
                about = [each for each in seen if (each.model, each.model_sha256) == (name, sha256)]
                assert all(works(advice, each) for each in about)
                assert sum(name in r.models for r in own) == sum(f.model == name for f in seen)
                shown = [each for each in about if each.fails or advice["use"] == "directml"]
                assert {*advice["onnxruntime"]} == {each.onnxruntime for each in shown}


def test_nine_results_with_no_verdict_outweigh_a_good_one():
    findings = [(finding(),), *[()] * 4, *[(finding("untestable"),)] * 5]
    sent = [KitResult(SHA256, "", "", ("net",), gpus=(gpu_with(0, *each),)) for each in findings]
    assert [gpu.use for gpu in merged(sent)] == ["unknown"]


def way(first, second, theirs):
    gpus = gpu_with(0, first), gpu_with(1, second)
    policy = own_policy(KitResult(SHA256, "", "", ("net",), gpus=gpus))
    return way_for(policy, "net", Path("kit"), [(0x1002, 0), (0x1002, 1), None], theirs)


def test_a_gpu_is_found_by_vendor_and_device_in_the_applications_own_order():
    theirs = [(0x1002, 1), (0x1002, 0)]
    assert way(finding(), finding(), theirs) == [("adapter", "1")]
    assert way(finding("wrong"), finding(), theirs) == [("adapter", "0")]
    assert way(finding("wrong"), finding("untestable"), theirs) == []
    cured = finding("wrong", carried=Carried("good", "c.onnx", SHA256))
    assert way(cured, finding(), theirs) == [("file", str(Path("kit/c.onnx"))), ("adapter", "1")]


def test_an_application_that_cannot_list_its_gpus_gets_one_only_if_all_agree():
    assert way(finding(), finding(), None) == [("adapter", "0")]
    assert way(finding(), finding("wrong"), None) == []


@pytest.mark.parametrize(
    ("language", "runtime", "by_name", "refused"),
    [
        ("JavaScript", "1.20.1", True, [FUSION_OFF, "metacommands off"]),
        ("JavaScript", "1.21.0", True, ["metacommands off"]),
        (None, "1.24.4", False, ["metacommands off"]),
        ("Python", "1.24.4", True, []),
    ],
)
def test_only_what_an_application_can_pass_is_offered(language, runtime, by_name, refused):
    able = abilities_of(language, Version.parse(runtime), by_name=by_name)
    assert [name for name in SETTINGS if not able.allow(settings_named(name))] == refused
