"""What comes back from customers: reading it, merging it, and applying its cure."""

import json
import zipfile
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from dmlbisect._formats.kit import KitChange, KitCure, KitNode, Tried
from dmlbisect._kit.public import _FOLDERS
from dmlbisect._model.model import read_model

from ..support import models
from ..support.results import SHA256, finding, result_file

OFF = "metacommands off"
MARKUP = "<script>x</script> | [a](http://b) @c \x1b[31m\n# d"


def policy(call, *paths):
    done = call("report", *paths, "--json")
    return json.loads(Path(json.loads(done.stdout)["policy"]).read_text())["gpus"]


def test_each_gpu_and_driver_gets_its_own_advice(call, tmp_path):
    cure = KitCure((KitChange("uncatalogued", "a rewrite", ("y",)),), SHA256)
    findings = {
        "directml": [finding(), finding()],
        "setting": [finding(), finding("wrong", tried=(Tried("good", OFF),))],
        "cured-model": [finding("crash", cure=cure), finding()],
        "other-dll": [finding("error", tried=(Tried("good", directml="1.12.1"),))],
        "cpu": [finding("wrong", tried=(Tried(verdict, OFF),)) for verdict in ("good", "wrong")],
        "unknown": [finding("untestable")],
    }
    for number, each in enumerate(findings.values()):
        for copy, one in enumerate(each):
            result_file(tmp_path / "sent" / f"{number}-{copy}.zip", one, driver=f"31.0.{number}")
    result_file(tmp_path / "sent" / "killed.zip", device=2)
    found = policy(call, "sent")
    assert [gpu["use"] for gpu in found] == [*findings]
    assert found[1]["models"]["net"]["provider_options"] == {"disable_metacommands": "true"}


def test_a_model_that_was_not_reached_keeps_a_gpu_from_being_good(call, tmp_path):
    (gpu,) = policy(call, result_file(tmp_path / "r.zip", finding(), models=("net", "other")))
    assert (gpu["use"], gpu["models"]["other"]) == ("unknown", {"use": "unknown"})


def test_a_strangers_text_stays_text_and_names_no_setting(call, tmp_path):
    bad = finding(
        "wrong", reason=MARKUP, guilty=(KitNode(MARKUP, MARKUP),), tried=(Tried("good", MARKUP),)
    )
    (gpu,) = policy(call, result_file(tmp_path / "r.zip", bad, name=MARKUP))
    assert gpu["use"] == "cpu"
    rendered = MarkdownIt("gfm-like", {"linkify": False}).render(
        Path("dmlbisect-report/report.md").read_text()
    )
    for page in (rendered, Path("dmlbisect-report/report.html").read_text()):
        assert not any(part in page for part in ("<script", 'href="http://b', "\x1b"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "can't be read as a zip"),
        ({"other": "x"}, "no result of a kit"),
        ({"result.json": " " * 6_000_000}, "unpacks to far more"),
        ({"result.json": "[" * 100_000}, "not a valid result"),
        ({"result.json": '{"format": 2}'}, "Upgrade dmlbisect"),
        ({"result.json": '{"format": 1, "kit": "../x"}'}, "not a valid result"),
    ],
)
def test_a_bad_result_is_named_and_the_others_go_on(call, tmp_path, content, cause):
    with zipfile.ZipFile("bad.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in (content or {}).items():
            archive.writestr(name, text)
    if content is None:
        Path("bad.zip").write_bytes(b"PK")
    done = call("report", "bad.zip")
    assert (done.exit_code, cause in done.stderr) == (2, True)
    done = call("report", "bad.zip", result_file(tmp_path / "r.zip", finding()), "--json")
    assert cause.removesuffix("Upgrade dmlbisect") in json.loads(done.stdout)["unreadable"][0]


def applied(call, tmp_path, change):
    case = models.write(tmp_path, "glu")
    own = finding(
        "wrong", model_sha256=read_model(case.model).sha256, cure=KitCure((change,), SHA256)
    )
    return call("fix", case.model, "--from", result_file(tmp_path / "r.zip", own), "--json")


def test_a_model_that_is_not_the_one_tried_is_not_called_cured(call, tmp_path):
    change = KitChange("split-sigmoid-mul", "put Neg(Neg(x)) before the input", ("s",))
    done = applied(call, tmp_path, change)
    cure = json.loads(done.stdout)
    assert (done.exit_code, cure["verdict"], Path(cure["model"]).is_file()) == (1, None, True)


@pytest.mark.parametrize(
    "change",
    [
        KitChange("uncatalogued", "__import__('os')", ("s",)),
        KitChange("split-sigmoid-mul", "put Neg(Neg(x)) before the input", ("absent",)),
    ],
)
def test_a_change_that_is_none_of_ours_is_refused(call, tmp_path, change):
    done = applied(call, tmp_path, change)
    assert (done.exit_code, "does not fit" in done.stderr) == (2, True)
    assert not Path("glu.dml.onnx").exists()


def test_a_result_is_not_applied_to_another_model(call, case, tmp_path):
    done = call("fix", case.model, "--from", result_file(tmp_path / "r.zip", finding("wrong")))
    assert (done.exit_code, "another file" in done.stderr) == (2, True)


def test_a_message_keeps_only_the_last_part_of_a_path():
    text = r"at D:\My Games\Jo Doe\x.dll: 5 of 6, and <home>\a b\y.onnx failed"
    assert _FOLDERS.sub("", text) == "at x.dll: 5 of 6, and y.onnx failed"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--out", "k.zip"), "Name models"),
        (("tanh.onnx", "--out", "tanh.npz"), "is no kit"),
        (("tanh.onnx", "--out", "k.zip", "--budget", "0"), "out of range"),
        (("tanh.onnx", "--out", "k.zip", "--provider", "cuda"), "on DirectML"),
    ],
)
def test_a_wrong_call_makes_no_kit(call, case, words, cause):
    done = call("kit", *words)
    assert (done.exit_code, cause in done.stderr) == (2, True)


def test_each_fault_has_its_own_issue_and_a_gpu_is_blamed_only_beside_a_good_one(call, tmp_path):
    gate = finding("wrong", known=("split-sigmoid-mul",))
    other = finding("crash", model="other", session=r"the entry cache=C:\Users\jo\cache\x.bin")
    names = "net", "other"
    bad = result_file(tmp_path / "bad.zip", gate, other, models=names)

    def issues(*results):
        found = json.loads(call("report", *results, "--json").stdout)["issues"]
        return [Path(each).read_text() for each in found]

    known, unknown = issues(bad)
    assert ("(split-sigmoid-mul)" in known, "A GPU" in known.splitlines()[0]) == (True, False)
    assert ("dmlbisect selftest split-sigmoid-mul" in known, "crash" in unknown) == (True, True)
    assert ("none is blamed" in unknown, "jo" in unknown, "x.bin" in unknown) == (True, False, True)
    good = result_file(tmp_path / "good.zip", finding(model="other"), device=2, models=names)
    assert "A crash on A GPU" in issues(bad, good)[1].splitlines()[0]


def test_a_report_keeps_a_file_of_the_users(call, run, tmp_path):
    (mine := tmp_path / "docs" / "report.md").parent.mkdir()
    for number, source in enumerate((result_file(tmp_path / "r.zip", finding()), run()["run_dir"])):
        mine.write_text(f"mine {number}")
        assert "It is kept as" in call("report", source, "--out", "docs").stderr
        assert "It is kept as" not in call("report", source, "--out", "docs").stderr
        assert mine.with_name(f"report.md.{number + 1}.bak").read_text() == f"mine {number}"
