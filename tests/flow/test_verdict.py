"""One verdict for every command: how `good` is earned, and how many runs of the CPU it takes."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from dmlbisect._cure import proof

from ..support import models

# Normal inputs make every output NaN.
LOGARITHM = """(float[4, 8] x) => (float[4, 1] y) { l = Log(x)  y = ReduceMean <axes = [1]> (l) }"""
NEVER_A_NUMBER = """(float[4, 8] x) => (float[4, 8] y) <float one = {1}> {
    a = Abs(x)  p = Add(a, one)  n = Neg(p)  y = Sqrt(n) }"""


@pytest.fixture
def result(call, machine):
    def result(*words):
        machine.cpu_runs = 0
        return json.loads(call(*words, "--json").stdout)

    return result


def only_with_the_gate(model, job):
    return "Neg" not in {node.op_type for node in model.graph.node}


@pytest.mark.parametrize(
    ("letter", "verdict", "runs"), [("E", "error", 1), ("C", "crash", 1), ("G", "good", 1)]
)
def test_a_failure_or_a_close_match_takes_only_the_reference(
    machine, result, case, letter, verdict, runs
):
    machine.behave["1.15.4"] = letter
    assert (result("check", *case.words)["verdict"], machine.cpu_runs) == (verdict, runs)


def test_a_given_tolerance_takes_no_noise(machine, result, case):
    machine.behave["1.15.4"] = "N"
    assert (result("check", *case.words, "--atol", 1e-6)["verdict"], machine.cpu_runs) == (
        "wrong",
        1,
    )


@pytest.mark.parametrize("name", ["glu", "half", "healthy"])
def test_a_plainly_wrong_output_takes_at_most_eight_runs(machine, result, tmp_path, name):
    machine.behave["1.15.4"] = "W"
    assert result("check", *models.write(tmp_path, name).words)["verdict"] == "wrong"
    assert machine.cpu_runs <= 8


@pytest.mark.parametrize("first", ["check", "run"])
def test_fix_takes_over_the_work_of_an_earlier_command(machine, result, tmp_path, first):
    machine.behave["1.15.4"], machine.faulty = "W", only_with_the_gate
    words = *models.write(tmp_path, "glu").words, "--source", machine.feed
    result("check", *words, "--cache", "apart", "--out", "alone")
    of_the_verdict = machine.cpu_runs
    assert result("fix", *words, "--cache", "other", "--out", "afresh")["cured"]
    in_all = machine.cpu_runs
    result(first, *words)
    assert result("fix", *words)["cured"]
    assert (in_all <= 20, machine.cpu_runs) == (True, in_all - of_the_verdict)


def test_a_rewrite_that_does_not_help_is_not_proved(machine, result, tmp_path, monkeypatch):
    proofs = []
    monkeypatch.setattr(proof, "prove_equal", lambda *given: proofs.append(given))
    machine.rule = lambda job: "W"
    found = result("fix", *models.write(tmp_path, "glu").words)
    assert (found["cured"], proofs) == (False, [])


@pytest.mark.parametrize(
    ("letter", "verdict"),
    [("G", "good"), ("W", "wrong"), ("N", "untestable"), ("E", "error"), ("C", "crash")],
)
def test_check_run_and_fix_give_one_verdict(machine, result, case, letter, verdict):
    machine.rule = lambda job: letter
    trials = result("run", *case.words, "--source", machine.feed, "--out", "a")["trials"]
    assert {
        *(trial["verdict"] for trial in trials if trial["value"] == "1.15.4"),
        result("check", *case.words, "--cache", "second", "--out", "b")["verdict"],
        result("fix", *case.words, "--cache", "third", "--out", "c")["verdict_before"],
    } == {verdict}


@pytest.mark.parametrize(("letter", "verdict"), [("G", "good"), ("W", "wrong")])
def test_generated_inputs_that_give_only_nan_are_replaced(machine, result, letter, verdict):
    machine.behave["1.15.4"] = letter
    onnx.save(models.parsed(LOGARITHM), "log.onnx")
    assert result("check", "log.onnx")["verdict"] == verdict


def test_given_inputs_that_could_show_no_fault_get_a_generated_set_beside_them(
    machine, result, case
):
    machine.behave["1.15.4"] = "W"
    np.savez(case.inputs, x=np.zeros((4, 8), "f"))
    assert result("check", *case.words)["verdict"] == "wrong"


def test_a_model_whose_outputs_are_never_numbers_is_undecided(call):
    onnx.save(models.parsed(NEVER_A_NUMBER), Path("nan.onnx"))
    done = call("check", "nan.onnx")
    assert (done.exit_code, "could show no fault" in done.stdout) == (125, True)


def test_an_undecided_answer_says_whether_the_top_classes_agree(machine, result, case):
    machine.behave["1.15.4"] = "N"
    found = result("check", *case.words)
    assert (found["verdict"], any("top" in note for note in found["notes"])) == ("untestable", True)
