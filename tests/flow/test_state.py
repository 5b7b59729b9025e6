"""Models with state, folders of onnxruntime-genai, and generated sizes, on the fake machine."""

import json
import time
from pathlib import Path

import numpy as np
import pytest

import dmlbisect
from dmlbisect._trial.log import kept
from dmlbisect._util import Progress, progress

from ..support import models, stateful

PICTURE = "(float[1, 3, H, W] x) => (float[1, 3, H, W] y) { y = Tanh(x) }"


@pytest.fixture
def recurrent(tmp_path):
    return stateful.saved(tmp_path / "vad.onnx", stateful.RECURRENT)


def test_a_trial_runs_each_step_twice_in_two_chains(machine, call, recurrent):
    machine.rule = (jobs := []).append
    done = call("check", recurrent, "--steps", "3")
    (task,) = jobs[0]["tasks"]
    assert (done.exit_code, task["carry"], task["chains"]) == (0, {"stateN": "state"}, [0, 1] * 3)
    assert "It ran 3 steps, and each side fed its own state back." in done.stdout


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--steps", "0"], "out of range"),
        (["--buffers", "both"], "Choose separate or shared"),
        (["--carry", "y=z"], "names no output and input"),
        (["--steps", "2"], "Name each pair with --carry"),
        (["--buffers", "shared"], "Name each pair with --carry"),
    ],
)
def test_a_flag_about_state_that_does_not_fit_is_refused(machine, call, case, flags, cause):
    done = call("check", *case.words, *flags)
    assert (done.exit_code, cause in done.stderr, machine.prepared) == (2, True, False)


def test_a_cache_that_grows_can_not_share_its_buffer(call, tmp_path):
    text = """(float[1, S] x, float[1, P] past) => (float[1, T] present) {
        present = Concat <axis = 1> (past, x) }"""
    done = call("check", stateful.saved(tmp_path / "m.onnx", text), "--buffers", "shared")
    assert (done.exit_code, "can't share a buffer" in done.stderr) == (2, True)


def test_a_genai_folder_is_scanned_as_genai_runs_it(tmp_path):
    folder = stateful.genai_folder(tmp_path / "genai")
    stateful.decoder(folder / "left-over.onnx")
    as_genai, plain = dmlbisect.scan(folder), dmlbisect.scan(folder / "model.onnx")
    assert (as_genai.scanned, as_genai.next_commands) == (
        plain.scanned,
        (f"dmlbisect check {folder}",),
    )
    assert {m.fault for m in plain.findings} - {m.fault for m in as_genai.findings} == {
        "grouped-attention-past"
    }


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_configuration_is_read_as_editors_save_it(tmp_path, encoding):
    config = stateful.genai_folder(tmp_path / "genai") / "genai_config.json"
    expected = dmlbisect.scan(config.parent)
    config.write_text(
        json.dumps(json.loads(config.read_text()), indent=2), encoding, newline="\r\n"
    )
    assert dmlbisect.scan(config.parent) == expected


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"model": 3}', '{"model": {"decoder": {"filename": 3}}}']
)
@pytest.mark.parametrize("command", ["scan", "check"])
def test_a_damaged_configuration_is_named(call, tmp_path, command, text):
    (stateful.genai_folder(tmp_path / "genai") / "genai_config.json").write_text(text)
    done = call(command, "genai")
    assert (done.exit_code, "name the .onnx file itself" in done.stdout) == (2, True)


def test_a_size_that_the_cpu_refuses_gives_way_to_the_next(call, tmp_path):
    text = """(float[1, T] x) => (float[2, 256] y) <int64[2] s = {2, 256}> {
        t = Tanh(x)  y = Reshape(t, s) }"""
    done = call("check", stateful.saved(tmp_path / "m.onnx", text))
    assert (done.exit_code, "'x' [1, 512]" in done.stdout) == (0, True)


def test_a_failure_on_a_guessed_size_is_reported_with_that_size(machine, call):
    def rule(job):
        return "E" if np.load(job["tasks"][0]["feeds"][0]["x"]).shape[-1] == 64 else "G"

    machine.rule = rule
    done = call("check", stateful.saved(Path("m.onnx"), PICTURE))
    assert (done.exit_code, "Next: dmlbisect fix m.onnx" in done.stdout) == (1, True)
    assert "64" in json.loads(call("check", "m.onnx", "--json").stdout)["reason"]


def test_check_keeps_its_reference_and_makes_a_new_trial(machine, call, case):
    assert call("check", *case.words).exit_code == 0
    references, machine.rule = machine.references, lambda job: "E"
    assert (call("check", *case.words).exit_code, machine.references) == (1, references)


def test_a_fix_that_ran_out_of_time_goes_on_without_measuring_again(machine, call, tmp_path):
    case = models.write(tmp_path, "glu")
    machine.picture("W W W W W W")
    machine.rule = (jobs := []).append
    machine.faulty = lambda model, job: not any("/dml-" in node.name for node in model.graph.node)
    first = json.loads(call("fix", *case.words, "--budget", "0.001", "--json").stdout)
    assert (first["cured"], first["verdict"], len(jobs)) == (False, "wrong", 1)
    second = json.loads(call(*first["next_command"].split()[1:], "--json").stdout)
    assert (second["cured"], len(jobs)) == (True, 2)


def test_the_work_that_was_used_longest_ago_makes_room(tmp_path, monkeypatch):
    monkeypatch.setattr(kept, "_MOST_FOLDERS", 2)
    paths = []
    for name in "abc":
        with kept.kept_folder(tmp_path, [name], Progress()) as folder:
            paths.append(folder.path)
        time.sleep(0.02)  # The clock of a file system is coarse.
    assert [path.exists() for path in paths] == [False, True, True]


def test_a_pipe_is_told_of_long_work(monkeypatch):
    monkeypatch.setattr(progress, "_FIRST_TICK", 0)
    with Progress((said := []).append).working("Comparing"):
        for _ in range(1000):
            time.sleep(0 if said else 0.01)
    assert said[0].startswith("Comparing (")


def test_findings_that_rest_on_an_unknown_shape_are_summed_up(call, tmp_path):
    text = "(float[] x, float[] w) => (float[] y) { t = MatMul(x, w)  y = MatMul(t, w) }"
    said = call("scan", stateful.saved(tmp_path / "m.onnx", text)).stdout
    assert ("The shapes at 2 nodes can't be inferred" in said, "only if" in said) == (True, False)
