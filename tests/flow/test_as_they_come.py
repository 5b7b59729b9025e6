"""Inputs, models and versions as users have them, through the whole command."""

import json
from pathlib import Path

import numpy as np


def test_generated_inputs_are_saved_and_said_to_be(machine, call, case):
    machine.picture("G G G G W W")
    case.inputs.unlink()
    words = ("run", case.model, "--source", machine.feed, "--json")
    result = json.loads(call(*words).stdout)
    assert result["first_bad"] == "1.13.1"
    assert "generated from seed 0" in Path(result["run_dir"], "report.md").read_text("utf-8")
    trials = len(machine.trials)
    again = call(*words, "--inputs", Path(result["run_dir"], "generated-inputs.npz"))
    assert (json.loads(again.stdout)["run_dir"], len(machine.trials)) == (result["run_dir"], trials)


def test_a_release_is_bad_if_any_set_is(machine, run, case):
    even = np.abs(np.linspace(-1, 1, 32).round(3)).reshape(4, 8)
    np.save("even.npy", even)  # The fake's fault is a flip, which does not show on this.
    machine.picture("G G G G W W")
    assert run(case=case._replace(inputs="even.npy"))["conclusion"] == "no-fault"
    result = run("--inputs", case.inputs, case=case._replace(inputs="even.npy"))
    assert "with inputs 2" in result["trials"][0]["reason"]
    assert "The input 'x' was converted from float64 to float32." in result["notes"]


def test_versions_as_people_type_them(machine, run):
    machine.picture("G G G G W W")
    result = run("--good", "V1.12", "--bad", "1.13.1.0", "--ort", "v1.16")
    assert (result["first_bad"], result["onnxruntime"]) == ("1.13.1", "1.16.3")


def test_the_oldest_runtime_that_loads_a_model_is_found_by_trying(machine, call, case):
    machine.wheels = [f"1.{minor}.0" for minor in range(12, 25)]
    machine.refusing = set(machine.wheels[:7])
    done = call("check", *case.words, "--ort", "1.14")
    assert (done.exit_code, "Give --ort 1.19, the oldest" in done.stderr) == (2, True)
