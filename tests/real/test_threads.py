"""Threads, long runs, and another onnxruntime under the user's own program."""

import json
import zipfile
from pathlib import Path

import pytest

from ..support import models
from .clients import client_application
from .environment import Environment

PROGRAM = Path(models.__file__).with_name("two_threads.py")


def captured(tool, tmp_path):
    """The program may raise or crash, so its exit code is any but 0."""
    process = tool.start(
        "capture", "--out", "got", "--", PROGRAM, models.write(tmp_path, "tanh").model
    )
    process.communicate(timeout=600)
    assert process.returncode != 0
    about = json.loads(Path("got/tanh.session.json").read_text())
    assert (about["threads"], about["sessions"]) == (2, None)


def test_two_threads_are_captured_and_the_printed_lock_holds_in_the_program(tool, tmp_path):
    captured(tool, tmp_path)
    cure = tool("fix", "got/tanh.onnx")
    assert (cure["cured"], cure["model"], cure["session"]) == (True, None, {"lock": "true"})
    assert any("rests on 400 repeats" in note for note in cure["notes"])
    Path("cure.py").write_text(cure["lines"]["Python"])
    said = tool.text("capture", "--out", "again", "--", PROGRAM, "tanh.onnx", "cure.py")
    assert said.strip() == "right"
    assert json.loads(Path("again/tanh.session.json").read_text())["threads"] is None


@pytest.mark.full
def test_the_answer_for_two_threads_is_onnxruntime_1_18(tool, space, tmp_path):
    captured(tool, tmp_path)
    run = tool("run", "got")
    (result,) = run["models"]
    assert (result["axis"], result["last_good"], result["first_bad"]) == ("ort", "1.17.3", "1.18.0")
    assert any("The DLL is not to blame" in note for note in result["notes"])
    assert tool(*run["next_command"].split()[1:])["cured"]
    zipfile.ZipFile(tool("report", result["run_dir"], "--include-model")["zip"]).extractall("zip")
    said = Environment(space, tmp_path / "mine").run(tmp_path / "zip" / "repro.py")[1]
    assert said.strip().splitlines()[-1].startswith(("error:", "crash:", "wrong:"))


@pytest.mark.full
def test_one_session_for_two_threads_is_forbidden(tool, tmp_path):
    words = "--threads", "2", "--sessions", "shared", "--ort", "1.17.3", "--timeout", "20"
    trial = tool("check", *models.write(tmp_path, "tanh").words, *words, code=1)
    assert trial["in_repeats"]
    assert any("onnxruntime forbids" in note for note in trial["notes"])


@pytest.mark.full
def test_a_native_programs_threads_are_run_through_its_own_runtime(tool, space, tmp_path):
    app = client_application(space, tmp_path / "app")
    tool.text(
        "capture", "--out", "got", "--", app / "client.exe", "threads", "app/glu.onnx", code=7
    )
    cure = tool("fix", "got/glu.onnx")
    assert (cure["cured"], cure["session"]) == (True, {})
    assert any("2 threads" in note for note in cure["notes"])


def test_a_long_run_is_counted(tool, tmp_path):
    trial = tool("check", *models.write(tmp_path, "tanh").words, "--repeat", "3000")
    assert (trial["verdict"], trial["repeats"], trial["memory_growth"]) == ("good", 3000, None)


@pytest.mark.parametrize("own", [False, pytest.param(True, marks=pytest.mark.full)])
def test_a_command_is_tried_on_other_runtimes(tool, space, tmp_path, own):
    case, script = models.write(tmp_path, "glu"), PROGRAM.with_name("gate_script.py")
    words = "--command", f'"{script}" {case.model.name} {case.inputs.name}', "--axis", "ort"
    python = ("--python", Environment(space, tmp_path / "mine").python) if own else ()
    result = tool("run", *words, *python, "--good", "1.16.3", "--bad", "1.17.0")
    assert (result["last_good"], result["first_bad"]) == ("1.16.3", "1.17.0")
    assert len({trial["runtime_sha256"] for trial in result["trials"]}) == 2


@pytest.mark.full
def test_an_application_is_tried_on_newer_runtimes_only(tool, space, tmp_path):
    app = client_application(space, tmp_path / "app", "1.23.0")
    words = "--command", "client.exe plain glu.onnx", "--axis", "ort", "--range", "1.22:1.24.1"
    trials = json.loads(tool.start("run", *words, "--json", cwd=app).communicate()[0])["trials"]
    found = {trial["value"]: trial["verdict"] for trial in trials}
    assert (found["1.22.0"], found["1.23.0"], found["1.24.1"]) == ("untestable", "wrong", "wrong")
