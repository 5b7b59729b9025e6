"""The search stays with the user's fault, also where their runtime hides the boundary."""

import json
import zipfile
from pathlib import Path

import onnx
import pytest

from ..support import hard, models
from ..support.dlls import stand_in, write_feed
from ..support.machine import RELEASES
from .test_answers import brief, hide_the_boundary

GATE = ("regression", "1.12.1", "1.13.1", None)


@pytest.fixture
def export(tmp_path):
    return hard.write(tmp_path, "export_with_a_gate")


def test_a_default_export_gets_its_boundary_through_a_converted_model(
    machine, run, call, own, export
):
    hide_the_boundary(machine)
    result = run(*own("1.24.4"), "--out", "run", case=export)
    assert (brief(result), result["onnxruntime"]) == (GATE, "1.16.3")
    assert "With onnxruntime 1.16.3 and a converted model" in result["headline"]
    assert "there with onnxruntime 1.24.4 and your own model too" in result["headline"]
    old = onnx.load(result["converted_model"])
    assert (old.ir_version, old.opset_import[0].version) == (9, 19)
    assert (result["recommended"], result["next_command"].split()[1]) == (None, "fix")
    assert call("pin", "run", *own("1.24.4")).exit_code == 2
    call("report", "run", "--include-model")
    assert "converted/model.onnx" in zipfile.ZipFile("run/report.zip").namelist()
    assert "--model converted/model.onnx" in Path("run/report.md").read_text("utf-8")


def test_a_conversion_is_named_even_if_it_gives_no_boundary(machine, run, export):
    machine.rule = lambda job: "E" if job["runtime"] == "1.24.4" else "G"
    result = run(case=export)
    assert (result["conclusion"], result["converted_model"]) == ("never-worked", None)
    assert any("1.16.3 reads up to IR version 9" in note for note in result["notes"])


def test_a_conversion_that_is_not_equal_on_the_cpu_is_not_used(machine, run, export):
    hide_the_boundary(machine)
    machine.cpu_rule = lambda job: "converted" in Path(job["tasks"][0]["model"]).name and "W"
    result = run(case=export)
    assert (result["conclusion"], result["converted_model"]) == ("inconclusive", None)
    assert any("a converted model is not equal: on the CPU" in note for note in result["notes"])


def test_a_model_that_cannot_be_converted_gets_its_boundary_through_the_small_one(
    machine, run, call, tmp_path
):
    text = """(float[4, 8] x, string[2] s) => (float[4, 8] y, bool[2] t) {
        y = Tanh(x)  t = RegexFullMatch <pattern = "a"> (s) }"""
    hide_the_boundary(machine)
    model, feed = models.build(text, ir=10, opset=20)
    result = run(case=models.save(tmp_path, "new", model, {**feed, "s": ["a", "b"]}))
    assert any("opset 19 has no RegexFullMatch" in note for note in result["notes"])
    for _ in range(2):
        result = json.loads(call(*result["next_command"].split()[1:], "--json").stdout)
    assert brief(result) == GATE


@pytest.fixture
def old_releases(machine, tmp_path):
    releases = ("1.6.0", "1.7.0", "1.8.0", "1.8.2", "1.15.4")
    machine.feed = write_feed(tmp_path / "old", {v: stand_in(v) for v in releases})
    machine.wheels.append("1.13.1")


@pytest.mark.parametrize(("letter", "conclusion"), [("G", "no-fault"), ("W", "never-worked")])
def test_dlls_before_1_8_wait_to_be_asked_for(machine, old_releases, run, letter, conclusion):
    machine.rule = lambda job: letter
    result = run()
    assert (result["conclusion"], machine.unpacked) == (conclusion, ["1.24.4"])
    assert any("left out: 1.6.0 and 1.7.0" in note for note in result["notes"])
    assert ("1.13.1", "1.6.0") in {(t["onnxruntime"], t["value"]) for t in run("--all")["trials"]}


def test_dlls_before_1_8_are_tried_if_the_answer_lies_there(machine, old_releases, run):
    """DirectML issue 234 began in 1.7.0, and was fixed in 1.8.2."""
    machine.behave = {"1.7.0": "W", "1.8.0": "W"}
    result = run()
    assert brief(result) == ("regression", "1.6.0", "1.7.0", "1.8.2")
    assert result["onnxruntime"] == "1.13.1"


def test_another_error_is_not_the_fault_and_each_is_printed_once(machine, call, case):
    machine.picture("G G X X E E")
    done = call("run", *case.words, "--source", machine.feed, "--ort", "1.24.4", "--out", "run")
    result = json.loads(Path("run/result.json").read_text())
    assert (result["last_good"], result["bad_values"]) == ("1.10.1", ["1.13.1", "1.15.4"])
    newest = result["trials"][0]
    assert (newest["error_code"], newest["error_stage"]) == ("80070057", "run")
    assert newest["error_location"] == "Impl.cpp:2853"
    assert (done.output.count("Impl.cpp:2853"), done.output.count("Fusion.cpp:588")) == (1, 1)


@pytest.mark.parametrize("letter", "EX")
def test_the_error_of_an_old_dll_does_not_hide_the_boundary_of_the_users(machine, run, letter):
    machine.picture("G G G G E E")
    machine.behave.update({("1.24.4", release): letter for release in RELEASES[:4]})
    result = run()
    assert (brief(result), result["onnxruntime"]) == (GATE, "1.16.3")


def test_each_output_gets_its_own_boundary(machine, run, tmp_path):
    machine.picture("1 1 1 1 W W")
    result = run(case=hard.write(tmp_path, "two_faults"))
    found = {each["output"]: brief(each) for each in result["output_intervals"]}
    assert found == {"y": GATE, "z": ("never-worked", None, "1.9.0", None)}
    assert "For output 'y', 1.12.1 is the last good release and 1.13.1 is bad" in result["headline"]
