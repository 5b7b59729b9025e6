"""Faults that come by chance under threads, on a fake machine."""

import json

import pytest

import dmlbisect

from ..support.machine import WHEELS


def test_wrong_outputs_in_a_few_repeats_are_counted(machine, call, case):
    machine.rule = lambda job: "R"
    done = call("check", *case.words, "--threads", "2", "--json")
    trial = json.loads(done.stdout)
    assert (done.exit_code, trial["verdict"], trial["in_repeats"]) == (1, "wrong", True)
    assert "in 3 of 400 repeats" in trial["reason"]
    assert call("check", *case.words).exit_code == 0


def test_a_race_is_one_fault_however_and_whenever_it_shows(machine, run, call):
    letters = {wheel: iter("TGG" if wheel == "1.20.1" else "RRR") for wheel in WHEELS[-2:]}
    machine.rule = lambda job: next(letters[job["runtime"]]) if job["runtime"] in letters else "G"
    result = run("--threads", "2")
    assert (result["axis"], result["conclusion"]) == ("ort", "regression")
    assert (result["last_good"], result["bad_values"]) == ("1.17.3", ["1.20.1", "1.24.4"])
    assert "fails under threads" in result["headline"]
    assert "no node is guilty" in call("explain", result["run_dir"]).stderr


def test_a_named_axis_is_kept(machine, run):
    machine.behave = {"1.13.1": "T", "1.15.4": "T"}
    result = run("--threads", "2", "--axis", "directml")
    assert (result["axis"], result["first_bad"]) == ("directml", "1.13.1")


@pytest.mark.parametrize(
    ("helps", "session"),
    [
        (lambda job: job["settings"]["lock"], {"lock": "true"}),
        (lambda job: job["settings"]["provider"], {"disable_metacommands": "true"}),
        (lambda job: job["runtime"] == "1.17.3", {"onnxruntime": "1.17.3"}),
    ],
)
def test_the_cheapest_cure_is_taken(machine, case, helps, session):
    machine.rule = lambda job: "G" if helps(job) else "T"
    cure = dmlbisect.fix(*case, threads=2, sources=machine.feed)
    assert (cure.verdict_before, cure.cured, cure.session) == ("error", True, session)


@pytest.mark.parametrize("words", [("--threads", "0"), ("--repeat", "x"), ("--sessions", "all")])
def test_a_wrong_value_is_refused(call, case, words):
    done = call("check", *case.words, *words)
    assert (done.exit_code, words[0] in done.stderr) == (2, True)
