"""Faults in Microsoft's DLLs, and healthy models, with their known answers."""

import sys

import pytest

from dmlbisect._faults.catalogue import fault_named

from ..support import models
from ..support.dlls import package
from ..support.feed import serve
from .conftest import in_full

GATE = ("regression", "1.12.1", "1.13.1", None)
TRANSPOSE = ("regression", "1.10.1", "1.12.0", "1.12.1")
HEALTHY = ("no-fault", None, None, None)
ANSWERS = {
    "glu": GATE,
    "buried": GATE,
    "scaled_glu": GATE,
    "conv_transpose": TRANSPOSE,
    "lstm_transpose": TRANSPOSE,
    "trailing_identity": ("fixed", None, "1.9.0", "1.9.1"),
    "healthy": HEALTHY,
    "long_sum": HEALTHY,
    "half": HEALTHY,
}


def brief(result):
    return tuple(result[key] for key in ("conclusion", "last_good", "first_bad", "fixed_in"))


def answer_for(tool, feed, folder, name, *words):
    fault = ["--fault", "error"] if name == "trailing_identity" else []
    result = tool("run", *models.write(folder, name).words, "--source", feed, *fault, *words)
    for trial in result["trials"]:
        if trial["verdict"] in ("good", "wrong"):
            assert trial["dll_version"] == trial["value"]
            assert trial["provider_nodes"] > 0
    return result


def test_the_demo(tool):
    result = tool("demo")
    assert brief(result) == GATE
    assert (result["suspects"], result["recommended"]) == (["1.13.0", "1.13.1"], "1.12.1")
    assert len(result["trials"]) == 5  # The catalogue knows the boundary.


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has NuGet as its default")
def test_under_wine_the_dlls_come_from_wheels_and_the_inputs_from_beside_the_model(tool, tmp_path):
    trial = tool("check", models.write(tmp_path, "glu").model, "--dml", "1.12.1")
    assert (trial["verdict"], trial["dll_version"]) == ("good", "1.12.1")
    assert ("NuGet" in tool.said, "glu.npz" in tool.said) == (False, True)


@pytest.mark.full
def test_a_fault_that_came_and_went(tool, dlls, tmp_path):
    loose = [word for v in ("1.10.1", "1.12.0", "1.12.1") for word in ("--dll", dlls[v])]
    assert brief(tool("run", *models.write(tmp_path, "conv_transpose").words, *loose)) == TRANSPOSE


def test_a_boundary_that_only_an_older_runtime_shows(tool, dlls, tmp_path):
    loose = [word for v in ("1.12.1", "1.13.1") for word in ("--dll", dlls[v])]
    result = tool("run", *models.write(tmp_path, "scaled_glu").words, *loose)
    assert (brief(result), result["onnxruntime"]) == (GATE, "1.16.3")
    assert any("onnxruntime has to go back too" in note for note in result["notes"])


@pytest.mark.full
def test_an_error_that_was_fixed(tool, feed, tmp_path):
    result = answer_for(tool, feed, tmp_path, "trailing_identity", "--bad", "1.9.0")
    assert brief(result) == ANSWERS["trailing_identity"]
    assert "80070057" in result["trials"][0]["reason"]


@pytest.mark.parametrize("name", ["half", "every_type", *in_full("long_sum", "empty", "random")])
def test_noisy_and_odd_outputs_need_no_tolerance(tool, tmp_path, name):
    assert tool("check", *models.write(tmp_path, name).words)["verdict"] == "good"


def test_a_nuget_server_and_then_offline_give_the_same_answer(tool, dlls, tmp_path):
    case, cache = models.write(tmp_path, "glu"), tmp_path / "empty"
    packages = {v: package(dlls[v].read_bytes()) for v in ("1.10.1", "1.12.1", "1.13.1")}
    with serve(packages) as server:
        assert brief(tool("run", *case.words, "--source", server.url, cache=cache)) == GATE
    again = ("--source", server.url, "--offline", "--out", "afresh")
    assert brief(tool("run", *case.words, *again, cache=cache)) == GATE


@pytest.mark.full
@pytest.mark.parametrize("name", ANSWERS)
def test_every_case(tool, feed, tmp_path, name):
    result = answer_for(tool, feed, tmp_path, name)
    assert brief(result) == ANSWERS[name]
    if ANSWERS[name] == HEALTHY:
        assert len({t["value"] for t in result["trials"] if t["verdict"] == "good"}) == 10


@pytest.mark.full
@pytest.mark.parametrize("ort", ["1.14.1", "1.15.1", "1.16.3"])
@pytest.mark.parametrize("name", ["glu", "lstm_transpose"])
def test_older_runtimes(tool, feed, tmp_path, name, ort):
    ends = ("--good", "1.9.0", "--bad", "1.15.4" if name == "glu" else "1.12.0")
    result = answer_for(tool, feed, tmp_path, name, "--ort", ort, *ends)
    assert (brief(result)[:3], result["onnxruntime"]) == (ANSWERS[name][:3], ort)


@pytest.mark.full
def test_every_source_gives_the_same_answer(tool, dlls, tmp_path):
    case = models.write(tmp_path, "conv_transpose")
    with serve({v: package(path.read_bytes()) for v, path in dlls.items()}) as server:
        ways = (["--source", server.url], ["--source", "pypi"], ["--source", "pypi", "--offline"])
        for number, way in enumerate(ways):
            assert brief(tool("run", *case.words, *way, "--out", number)) == TRANSPOSE


_CROP = """(float[1, 1, 6, 6] x, float[4] roi) => (float[1, 1, 2, 2] y) <int64[2] sizes = {2, 2}> {
    y = Resize <axes = [2, 3], mode = "linear",
        coordinate_transformation_mode = "tf_crop_and_resize"> (x, roi, , sizes) }"""


def test_a_real_crash_counts_once_it_has_happened_again(tool, tmp_path):
    case = models.save(tmp_path, "crop", *models.build(_CROP, ir=8, opset=18))
    trial = tool("check", *case.words, "--ort", "1.24.4", "--out", "run", code=1)
    assert (trial["verdict"], trial["dll_version"]) == ("crash", "1.15.4")
    assert (tmp_path / "run/log.jsonl").read_text().count('"kind":"trial"') == 2


def test_a_fix_that_only_the_dlls_of_other_wheels_show(tool, tmp_path):
    case = models.save(tmp_path, "depthwise", *fault_named("depthwise-to-one").sample.build())
    result = tool("run", *case.words, "--source", "pypi", "--range", "1.8.0:1.8.2")
    assert brief(result) == ("fixed", None, "1.8.0", "1.8.2")
