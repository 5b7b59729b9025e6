"""The user's session options are part of every trial."""

import json
import zipfile
from pathlib import Path

import pytest

import dmlbisect

from ..support import models
from ..support.machine import RELEASES

FLAGS = ("--session", "a.key=1", "--free-dim", "N=3", "--optimisation", "basic", "--io-binding")
FLAGS += ("--provider-option", "disable_metacommands=true")


@pytest.fixture
def case(tmp_path):
    return models.write(tmp_path, "batched")


@pytest.fixture
def only_when_fixed(machine):
    machine.picture("G G G G W W")
    machine.rule = lambda job: None if job["settings"]["free_dims"] else "G"


def test_every_command_makes_its_sessions_as_the_run_did(machine, run, call, own):
    machine.picture("G G G G W W")
    seen = []
    machine.rule = lambda job: seen.append(job["settings"])
    result = run(*FLAGS)
    for words in (("explain",), ("fix",), ("pin", *own("1.24.4"), "--source", machine.feed)):
        count = len(seen)
        assert call(words[0], result["run_dir"], *words[1:]).exit_code == 0
        assert len(seen) > count
    assert {(s["config"]["a.key"], s["free_dims"]["N"], s["io_binding"]) for s in seen} == {
        ("1", 3, True)
    }
    assert seen[0]["optimisation"] == "ORT_ENABLE_BASIC"
    script = zipfile.ZipFile(Path(result["run_dir"], "report.zip")).read("repro.py").decode()
    assert all(text in script for text in ("'a.key': '1'", "{'N': 3}", "'io_binding': True"))
    assert "from .." not in script


def test_a_trial_is_not_replayed_for_other_options(only_when_fixed, run):
    assert run("--out", "run")["conclusion"] == "no-fault"
    assert run("--out", "run", "--free-dim", "N=3")["conclusion"] == "regression"


def test_no_fault_says_what_fixed_dimensions_show(only_when_fixed, run, call):
    result = run()
    assert (result["fixed_dims"], result["fixed_dims_verdict"]) == ({"N": 3}, "wrong")
    assert "with 'N' fixed at 3 in the session, the model gives wrong" in result["headline"]
    assert result["good_values"] == list(RELEASES)
    after = json.loads(call(*result["next_command"].split()[1:], "--json").stdout)
    assert after["first_bad"] == "1.13.1"


def test_sets_of_several_sizes_are_fixed_at_the_first(only_when_fixed, run, call):
    Path("more.json").write_text('{"x": [[1, 2, 3, 4.5]]}')
    result = run("--inputs", "more.json")
    assert (
        json.loads(call(*result["next_command"].split()[1:], "--json").stdout)["fault"] == "wrong"
    )


def test_a_healthy_model_is_said_to_be_good_with_fixed_dimensions_too(run):
    result = run()
    assert (result["fixed_dims_verdict"], "But" in result["headline"]) == ("good", False)


def test_a_cure_names_only_the_options_that_it_adds(machine, case):
    machine.rule = lambda job: "G" if len(job["settings"]["config"]) > 1 else "W"
    cure = dmlbisect.fix(*case, session={"a.key": "1"}, free_dims={"N": 3}, sources=machine.feed)
    assert cure.session == {"ep.dml.disable_graph_fusion": "1"}
    *codes, javascript = cure.lines.values()
    assert all('"a.key", "1"' in code and '"N", 3' in code for code in codes)
    assert all(part in javascript for part in ('"a.key": "1"', '"N" as 3'))


def test_a_fixed_dimension_sizes_generated_inputs_and_follows_its_axis(machine, call, case):
    case.inputs.unlink()
    sizes = []
    machine.rule = lambda job: sizes.append(job["settings"]["free_dims"]["N"])
    done = call("run", case.model, "--free-dim", "N=5", "--axis", "dim:N", "--range", "4:5")
    assert ("'x' [5, 4]" in done.stdout, {*sizes}) == (True, {4, 5})


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--free-dim n=3", "Is it 'N'?"),
        ("--free-dim N=4", "has 3 there"),
        ("--free-dim N=-1", "not understood"),
        ("--free-dim N=3 --free-dim N=4", "two sizes"),
        ("--session key", "not understood"),
        ("--provider-option device_id=1", "--adapter"),
        ("--optimization most", "off, basic, extended, layout or all"),
        ("--io-binding --command x.py", "makes its own sessions"),
        ("--session-timeout 0", "out of range"),
    ],
)
def test_a_wrong_option_is_refused_before_any_work(machine, call, case, words, cause):
    done = call("run", *case.words, *words.split())
    assert (done.exit_code, cause in done.stderr, machine.prepared) == (2, True, False)


def test_a_value_is_never_said_to_come_from_a_flag_that_was_not_given(machine, run, call, case):
    machine.picture("G G G G W W")
    said = call("fix", run()["run_dir"]).stderr
    assert ("1.24.4: given by the run folder" in said, "given by --" in said) == (True, False)
    file = case.model.with_suffix(".session.json")
    for text, words in (
        ('"adapter": 4', "given by batched.session.json, matches no GPU"),
        ('"free_dims": {"M": 3}', "batched.session.json fixes 'M'"),
    ):
        file.write_text(f'{{"format": 1, {text}}}')
        assert words in call("check", case.model).stderr
    file.write_text('{"format": 1, "free_dims": {"N": 3}}')
    assert "--free-dim fixes 'N' at 4" in call("check", *case.words, "--free-dim", "N=4").stderr
