"""What `run` concludes, and what it says."""

import json
import shlex
import sys
from pathlib import Path

import pytest

import dmlbisect
from dmlbisect._faults.catalogue import fault_named

from ..support import models
from ..support.dlls import stand_in, write_feed
from ..support.machine import RELEASES


def brief(result):
    return tuple(result[key] for key in ("conclusion", "last_good", "first_bad", "fixed_in"))


# 1.9.0  1.10.1  1.12.0  1.12.1  1.13.1  1.15.4
@pytest.mark.parametrize(
    ("picture", "answer"),
    [
        ("G G G G W W", ("regression", "1.12.1", "1.13.1", None)),
        ("G G W G G G", ("regression", "1.10.1", "1.12.0", "1.12.1")),
        ("G G G G S S", ("regression", "1.12.1", "1.13.1", None)),
        ("G G G G G M", ("regression", "1.13.1", "1.15.4", None)),
        ("G G G G G N", ("inconclusive", None, None, None)),
        ("G G G G C C", ("regression", "1.12.1", "1.13.1", None)),
        ("G G G G G H", ("regression", "1.13.1", "1.15.4", None)),
        ("G G G G G E", ("regression", "1.13.1", "1.15.4", None)),
        ("G G G CG W HW", ("regression", "1.12.0", "1.13.1", None)),
        ("W W G G G G", ("fixed", None, "1.9.0", "1.12.0")),
        ("W W W W W W", ("never-worked", None, "1.9.0", None)),
        ("G G G G G G", ("no-fault", None, None, None)),
        ("G G W W G C", ("regression", "1.13.1", "1.15.4", None)),
        ("N N N N N N", ("inconclusive", None, None, None)),
        ("G G G G WG W", ("flaky", None, None, None)),
        ("F O Z L F O", ("inconclusive", None, None, None)),
    ],
)
def test_conclusions(machine, run, picture, answer):
    machine.picture(picture)
    assert brief(run()) == answer


def test_the_result_follows_the_contract_and_is_the_one_in_the_run_folder(machine, run):
    machine.picture("G G W G G G")
    result = run("--out", "kept")
    assert result == json.loads(Path("kept/result.json").read_text())
    assert (result["format"], result["axis"], result["fault"]) == (1, "directml", "wrong")
    assert (result["suspects"], result["recommended"]) == (["1.11.0", "1.12.0"], "1.15.4")
    assert result["intervals"] == [
        {"fault": "wrong", "last_good": "1.10.1", "first_bad": "1.12.0", "fixed_in": "1.12.1"}
    ]
    assert "one of 1.11.0 and 1.12.0" in result["headline"]
    bad = [trial for trial in result["trials"] if trial["value"] == "1.12.0"]
    assert [(t["verdict"], t["dll_version"], t["adapter"]) for t in bad] == [
        ("wrong", "1.12.0", "Fake GPU")
    ] * 2


@pytest.mark.parametrize(
    ("letter", "reason"),
    [
        ("F", "fell back to the CPU"),
        ("O", "another DirectML.dll was loaded"),
        ("Z", "no node ran on DirectML"),
        ("L", "a limit of the host"),
    ],
)
def test_a_trial_without_evidence_is_skipped_and_stays_a_suspect(machine, run, letter, reason):
    machine.picture(f"G G G {letter} W W")
    result = run()
    assert (result["last_good"], result["suspects"]) == ("1.12.0", ["1.12.1", "1.13.0", "1.13.1"])
    (trial,) = (trial for trial in result["trials"] if trial["value"] == "1.12.1")
    assert trial["verdict"] == "untestable"
    assert reason in trial["reason"]


def test_flaky_comes_with_counts(machine, run):
    machine.picture("G G G G WGWWG W")
    assert run()["counts"] == {"1.13.1": {"wrong": 3, "good": 2}}


def test_a_close_call_prints_tolerances_that_settle_it(machine, run):
    machine.picture("G G G G G N")
    trial = next(each for each in run()["trials"] if each["close"])
    assert (trial["value"], trial["verdict"]) == ("1.15.4", "untestable")
    assert run("--rtol", 0, "--atol", trial["accept_atol"])["conclusion"] == "no-fault"
    assert run("--rtol", 0, "--atol", trial["reject_atol"])["first_bad"] == "1.15.4"


def test_the_command_that_settles_a_close_call_keeps_the_users_ends(machine, run):
    machine.picture("G G G G G N")
    words = run("--good", "1.10.1", "--bad", "1.15.4")["next_command"]
    assert "--good 1.10.1 --bad 1.15.4" in words
    assert "--rtol 0 --atol" in words


def test_the_headline_is_the_stretch_that_holds_the_users_dll(machine, run, own):
    machine.picture("G G W G W W")
    result = run(*own("1.15.1"), "--all")
    assert brief(result) == ("regression", "1.10.1", "1.12.0", "1.12.1")
    assert (result["onnxruntime"], result["reproduced"]) == ("1.15.1", True)
    assert sorted(i["first_bad"] for i in result["intervals"]) == ["1.12.0", "1.13.1"]


def test_a_good_dll_of_the_users_opens_with_not_reproduced(machine, run, own):
    machine.picture("G G G G W W")
    result = run(*own("1.16.3"))
    assert result["headline"].startswith("Not reproduced on your setup")
    assert (result["first_bad"], result["reproduced"]) == ("1.13.1", False)


def test_an_untestable_dll_of_the_users_is_never_no_fault(machine, run, own):
    machine.picture("G G G G G Z")
    assert run(*own("1.24.4"))["conclusion"] == "inconclusive"


def test_a_truncated_dll_of_the_users_is_never_no_fault(run, own):
    result = run(*own("1.24.4", stand_in("1.15.4")[:700]))
    assert result["conclusion"] == "inconclusive"
    assert "truncated" in result["headline"]


def test_a_good_that_is_bad_gives_no_answer(machine, run):
    machine.picture("G G W W W W")
    result = run("--good", "1.12.0", "--bad", "1.15.4")
    assert result["conclusion"] == "inconclusive"
    assert "1.12.0 was given as good" in result["headline"]


def test_all_tries_every_release(machine, run):
    machine.picture("G G G G G W")
    assert {trial["value"] for trial in run("--all")["trials"]} == set(RELEASES)


def hide_the_boundary(machine):
    machine.picture("G G G G W W")
    machine.behave.update({("1.24.4", release): "E" for release in RELEASES[:4]})


def test_it_steps_back_to_a_runtime_that_can_drive_the_old_dlls(machine, run):
    hide_the_boundary(machine)
    result = run()
    assert (*brief(result)[:3], result["onnxruntime"]) == (
        "regression",
        "1.12.1",
        "1.13.1",
        "1.16.3",
    )
    assert any("pip install onnxruntime-directml==1.16.3" in note for note in result["notes"])


def test_it_does_not_step_back_from_a_given_runtime(machine, run):
    hide_the_boundary(machine)
    assert run("--ort", "1.24.4")["conclusion"] == "inconclusive"
    assert {runtime for runtime, _, _ in machine.trials} == {"1.24.4"}


def test_an_older_runtime_that_lacks_the_fault_gives_no_boundary(machine, run):
    hide_the_boundary(machine)
    machine.behave["1.16.3", "1.13.1"] = "G"
    result = run()
    assert (result["conclusion"], result["last_good"]) == ("inconclusive", None)


def test_a_fault_wholly_behind_errors_is_found(machine, run):
    hide_the_boundary(machine)
    machine.picture("G G W G G G")
    assert brief(run()) == ("regression", "1.10.1", "1.12.0", "1.12.1")


def test_a_healthy_model_tries_only_the_raising_dlls_again(machine, run):
    hide_the_boundary(machine)
    machine.picture("G G G G G G")
    assert run()["conclusion"] == "no-fault"
    assert {dll for runtime, dll, _ in machine.trials if runtime == "1.16.3"} == set(RELEASES[:4])


def test_errors_of_old_dlls_count_only_when_sought(machine, run):
    machine.picture("E G G G G G")
    assert run()["conclusion"] == "no-fault"
    assert brief(run("--fault", "error")) == ("fixed", None, "1.9.0", "1.10.1")


def test_the_newest_runtime_that_loads_the_model_is_taken(machine, run):
    machine.refusing = {"1.24.4"}
    assert run()["onnxruntime"] == "1.20.1"


def test_a_model_that_only_windowsml_loads_is_run_there(machine, call, case):
    machine.refusing, machine.windowsml_wheels = {*machine.wheels}, ["1.30.0"]
    done = call("check", *case.words)
    assert (done.exit_code, "1.30.0: since 1.24.4 does not load" in done.stderr) == (0, True)
    done = call("check", *case.words, "--ort", "1.24.4")
    assert (done.exit_code, "Give --ort 1.30.0, which loads it." in done.stderr) == (2, True)


@pytest.mark.skipif(sys.platform == "win32", reason="splits the line as a POSIX shell does")
def test_text_is_a_table_a_sentence_and_a_command_that_works(machine, call, tmp_path):
    machine.picture("G G G G W W")
    case = models.save(tmp_path, "my $model's", *models.build(models.TEXTS["tanh"]))
    done = call("run", *case.words, "--source", machine.feed)
    lines = done.stdout.splitlines()
    assert ["1.13.1", "wrong", "x2"] in [line.split()[:3] for line in lines]
    assert "1.12.1 is the last good one" in done.stdout
    assert "onnxruntime 1.24.4: the newest" in done.stderr
    assert "\x1b" not in done.output
    words = [
        shlex.split(line.partition(": dmlbisect")[2]) for line in lines if ": dmlbisect" in line
    ]
    assert [(each[0], call(*each).exit_code) for each in words] == [("fix", 0), ("explain", 0)]
    starts = [line[:2] for line in lines]
    assert starts.index("Wi") < starts.index("Ne") < starts.index("- ")  # answer, cure, notes


def test_the_api_does_what_the_command_does(machine, run, case):
    machine.picture("G G W G G G")
    said = []
    result = dmlbisect.run(*case, sources=machine.feed, progress=said.append)
    assert (result.conclusion, result.first_bad) == ("regression", "1.12.0")
    assert any(line.startswith("DirectML 1.12.0: wrong") for line in said)
    assert json.loads(result.to_json())["trials"] == run()["trials"]
    with pytest.raises(dmlbisect.InputError, match="no model file"):
        dmlbisect.run("absent.onnx")


@pytest.mark.parametrize(
    ("picture", "last_good", "trials"),
    [("G G G G W W", "1.12.1", 5), ("G G W W W W", "1.10.1", 7), ("G G G G G W", "1.13.1", 4)],
)
def test_a_known_boundary_is_tried_first_and_never_believed(
    machine, run, tmp_path, picture, last_good, trials
):
    machine.picture(picture)
    result = run(case=models.write(tmp_path, "glu"))
    assert (result["last_good"], len(result["trials"])) == (last_good, trials)


def test_releases_that_a_known_boundary_skips_are_named(machine, run, tmp_path):
    write_feed(machine.feed, {"1.14.1": stand_in("1.14.1")})
    machine.picture("G G G G W W")
    case = models.write(tmp_path, "glu")
    assert any("were not tried: 1.14.1." in note for note in run(case=case)["notes"])
    assert run("--all", case=case)["first_bad"] == "1.15.4"


def test_a_fault_of_onnxruntimes_is_said_to_be_and_reported_with_its_source(
    machine, call, tmp_path
):
    machine.picture("W W W W W W")
    case = models.save(tmp_path, "sample", *fault_named("matmul-vector").sample.build())
    done = call("run", *case.words, "--source", machine.feed, "--out", "run")
    assert "no DLL is likely to help" in done.stderr.splitlines()[0]
    assert "src/Operators/DmlOperatorMatMul.cpp" in Path("run/report.md").read_text("utf-8")
