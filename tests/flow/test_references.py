"""The CPU can be the wrong side, or give no reference at all."""

import json

import numpy as np
import pytest

from ..support import hard, models


@pytest.fixture
def check(call, case):
    def check(*words, case=case):
        done = call("check", *case.words, "--json", *words)
        return done.exit_code, json.loads(done.stdout)

    return check


def optimised(job):
    return job["settings"]["optimisation"] is None


def test_a_second_opinion_that_sides_with_the_cpu_is_said(machine, run):
    machine.rule = lambda job: "W"
    result = run()
    assert result["conclusion"] == "never-worked"
    (note,) = (note for note in result["notes"] if "sides with the CPU" in note)
    assert "onnx.reference" in note


def test_a_second_opinion_that_sides_with_the_provider_leaves_it_undecided(machine, run, check):
    machine.cpu_rule = lambda job: optimised(job) and "W"
    result = run()
    assert (result["conclusion"], result["good_values"]) == ("inconclusive", [])
    assert "a second opinion sides with the provider" in result["headline"]
    assert result["next_command"].startswith("dmlbisect report")
    code, trial = check()
    assert (code, trial["verdict"], trial["undecided"]) == (125, "untestable", True)


def test_releases_that_are_wrong_alike_share_their_second_opinions(machine, run):
    machine.picture("G G G G G W")
    run("--out", "one")
    machine.picture("G G W W W W")
    alone, machine.cpu_runs = machine.cpu_runs, 0
    assert (run("--out", "four")["conclusion"], machine.cpu_runs <= alone) == ("regression", True)


def test_a_model_that_loads_only_without_optimisations(machine, run):
    machine.no_cpu = lambda job: optimised(job) and "SimplifiedLayerNormFusion failed"
    machine.picture("G G G G W W")
    result = run()
    assert (result["first_bad"], result["onnxruntime"]) == ("1.13.1", "1.24.4")
    assert any("The CPU ran without optimisations" in note for note in result["notes"])


def test_a_cpu_that_is_wrong_on_its_second_run_is_run_without_optimisations(machine, check):
    machine.cpu_rule = lambda job: optimised(job) and "S"
    assert check()[0] == 0


def test_without_a_cpu_kernel_the_good_release_is_the_reference(machine, call, run, case):
    machine.no_cpu = lambda job: "NOT_IMPLEMENTED : Could not find an implementation for Tanh"
    machine.picture("G G G G W W")
    refused = call("run", *case.words, "--source", machine.feed)
    assert (refused.exit_code, "--good" in refused.stderr) == (2, True)
    result = run("--good", "1.12.0", "--out", "run")
    assert (result["last_good"], result["first_bad"]) == ("1.12.1", "1.13.1")
    assert any("the reference is what DirectML 1.12.0 gives" in note for note in result["notes"])
    assert json.loads(call("explain", "run", "--json").stdout)["confirmed"]


def test_a_random_node_is_judged_with_the_same_values_on_both_sides(machine, run, tmp_path):
    case = hard.write(tmp_path, "hiss")
    machine.picture("G G G G W W")
    result = run(case=case)
    assert (result["last_good"], result["first_bad"]) == ("1.12.1", "1.13.1")
    assert any("same values" in note and "node 'dice'" in note for note in result["notes"])


def test_an_output_that_is_not_judged_is_in_the_headline(run, check, tmp_path):
    case = models.write(tmp_path, "random", opset=9)
    result = run(case=case)
    assert result["conclusion"] == "inconclusive"
    assert "the output 'noisy' could not be judged" in result["headline"]
    code, trial = check(case=case)
    assert (code, trial["verdict"]) == (125, "untestable")


def test_a_release_that_is_not_judged_is_in_the_headline(machine, run):
    machine.picture("N N N N W W")
    result = run()
    assert (result["conclusion"], result["last_good"]) == ("inconclusive", None)
    assert "DirectML 1.9.0 could not be judged" in result["headline"]


def test_given_and_generated_inputs_are_mixed(call, run, tmp_path):
    text = "(float[N, 4] x, float[N, M] gain) => (float[N, M] y) { y = Mul(x, gain) }"
    given = np.full((5, 4), 0.5, "f")
    case = models.save(tmp_path, "mixed", models.build(text)[0], {"x": given})
    result = run("--shape", "M=4", "--out", "run", case=case)
    saved = np.load("run/generated-inputs.npz")
    assert (np.array_equal(saved["x"], given), saved["gain"].shape) == (True, (5, 4))
    assert any("lacks were generated from seed 0: 'gain' [5, 4]" in n for n in result["notes"])
    assert (
        "conflicts with the size 5 in --inputs"
        in call("check", *case.words, "--shape", "N=2").stderr
    )


def test_no_command_calls_a_model_good_that_has_an_unjudged_output(
    call, machine, run, own, tmp_path
):
    machine.picture("G G G G W W")
    machine.faulty = lambda model, job: not job["settings"]["config"]
    result = run("--out", "run", *own("1.24.4"), case=models.write(tmp_path, "random", opset=9))
    assert (result["first_bad"], result["recommended"], result["good_values"]) == (
        "1.13.1",
        None,
        [],
    )
    assert {trial["verdict"] for trial in result["trials"]} == {"untestable", "wrong"}
    assert call("pin", "run", "--dir", "mine").exit_code == 2
    workarounds = json.loads(call("explain", "run", "--json").stdout)["workarounds"]
    assert True not in [each["works"] for each in workarounds]
