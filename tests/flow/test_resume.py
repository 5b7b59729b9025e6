"""When a logged trial is used again, and when it never is."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from ..support import models
from ..support.dlls import stand_in, write_feed
from ..support.machine import GPU


@pytest.fixture(autouse=True)
def regression(machine):
    machine.picture("G G G G W W")


def test_a_finished_run_needs_no_trial_and_no_run_of_the_cpu(machine, run):
    first = run()
    machine.references = 0
    machine.trials.clear()
    assert run() == first
    assert (machine.trials, machine.references) == ([], 0)


def test_ctrl_c_exits_with_130_and_the_same_command_goes_on(machine, call, run, case):
    machine.behave["1.12.1"] = "KG"
    stopped = call("run", *case.words, "--source", machine.feed)
    assert (stopped.exit_code, "goes on from here" in stopped.stderr) == (130, True)
    assert run()["first_bad"] == "1.13.1"
    assert [dll for _, dll, _ in machine.trials].count("1.15.4") == 1


@pytest.mark.parametrize("command", ["check", "fix"])
def test_a_command_with_no_run_folder_does_not_promise_to_go_on(machine, call, case, command):
    machine.behave["1.12.1"] = "K"
    stopped = call(command, *case.words, "--dml", "1.12.1", "--source", machine.feed)
    assert (stopped.exit_code, stopped.stderr.splitlines()[-1]) == (130, "Stopped.")


def test_a_line_torn_by_a_kill_costs_one_trial(machine, run):
    log = Path(run()["run_dir"], "log.jsonl")
    lines = log.read_bytes().splitlines(keepends=True)
    last_trial = max(n for n, line in enumerate(lines) if json.loads(line)["kind"] == "trial")
    log.write_bytes(b"".join(lines[: last_trial + 1])[:-50])
    machine.trials.clear()
    assert run()["first_bad"] == run()["first_bad"] == "1.13.1"
    assert len(machine.trials) == 1


def test_damaged_tensors_are_measured_again(run):
    first = run()
    for tensor in Path(first["run_dir"], "tensors").iterdir():
        tensor.write_bytes(tensor.read_bytes()[:-4] + b"\xff\xff\xff\xff")
    assert run() == first


@pytest.mark.parametrize("change", ["model", "inputs", "adapter", "driver", "dll"])
def test_a_change_never_reuses_a_verdict(machine, run, case, tmp_path, change):
    assert run("--out", "same")["conclusion"] == "regression"
    if change == "model":
        models.save(tmp_path, "tanh", *models.build(models.TEXTS["tanh"].replace("Tanh", "Sin")))
    elif change == "inputs":
        models.write(tmp_path, "tanh", seed=1)
    elif change == "adapter":
        machine.adapters = [replace(GPU, name="Another GPU")]
    elif change == "driver":
        machine.adapters = [replace(GPU, driver="32.0.0.1")]
    else:
        write_feed(machine.feed, {v: stand_in(v, mark=b"new") for v in ("1.13.1", "1.15.4")})
    machine.picture("G G G G G G")
    assert run("--out", "same")["conclusion"] == "no-fault"


def test_a_longer_timeout_tries_a_hang_again(machine, run):
    machine.picture("G G G G G HHG")
    assert run("--timeout", 5)["fault"] == "hang"
    assert run("--timeout", 50)["conclusion"] == "no-fault"


def test_a_shorter_timeout_replays_nothing(machine, run):
    assert run("--timeout", 50)["fault"] == "wrong"
    machine.picture("G G G G G H")
    assert run("--timeout", 5)["fault"] == "hang"


def test_tf32_replays_nothing(machine, run, monkeypatch):
    assert run()["conclusion"] == "regression"
    machine.picture("G G G G G G")
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "1")
    assert run()["conclusion"] == "no-fault"


def test_a_new_run_follows_a_model_that_was_moved(run, call, tmp_path):
    (before := tmp_path / "before").mkdir()
    run("--out", "run", case=models.write(before, "tanh"))
    after = before.rename(tmp_path / "after")
    assert call("explain", "run").exit_code == 2
    run("--out", "run", case=models.Case(after / "tanh.onnx", after / "tanh.npz"))
    assert call("explain", "run").exit_code == 0
    assert call("report", "run", "--include-model").exit_code == 0


@pytest.mark.parametrize("command", ["run", "report", "explain"])
def test_a_damaged_line_of_the_log_is_named_and_a_torn_one_is_not(
    machine, run, call, case, command
):
    log = Path(run("--out", "run")["run_dir"], "log.jsonl")
    lines = log.read_bytes().splitlines(keepends=True)
    lines[1], lines[2] = lines[1].replace(b'"setup"', b'"sexup"'), lines[2][:-50] + b"\n"
    log.write_bytes(b"".join(lines))
    words = (*case.words, "--source", machine.feed, "--out") * (command == "run")
    done = call(command, *words, "run")
    assert (done.exit_code, re.findall(r"Line (\d+) of", done.stderr)) == (0, ["2"])


def test_a_folder_of_someone_elses_files_is_left_alone(machine, call, case):
    Path("result.json").write_text("mine")
    assert call("run", *case.words, "--source", machine.feed, "--out", ".").exit_code == 2
    assert Path("result.json").read_text() == "mine"


def test_a_folder_of_a_later_format_is_refused(machine, call, run, case):
    Path(run("--out", "later")["run_dir"], "dmlbisect.json").write_text('{"format": 99}')
    done = call("run", *case.words, "--source", machine.feed, "--out", "later")
    assert (done.exit_code, "Upgrade dmlbisect" in done.stderr) == (2, True)


def test_a_finished_run_writes_its_reports_again_only_if_they_are_behind(run):
    report = Path(run("--out", "run")["run_dir"], "report.md")
    report.write_text("kept")
    run("--out", "run")
    assert report.read_text() == "kept"
    run("--out", "run", "--all")
    assert "1.9.0" in report.read_text("utf-8")
