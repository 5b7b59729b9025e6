"""What a program got outranks its replay. The program runs on this system's own onnxruntime."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from dmlbisect._application.capture.runs import files_of_runs, runs_in
from dmlbisect._application.session_file import session_file_of
from dmlbisect._commands.program.observed import Observed
from dmlbisect._util import files

from ..support import models
from .test_capture import capture, script, session_of

# This onnxruntime has no DirectML, and runs such a session on the CPU.
SESSION = """
import warnings
warnings.simplefilter("ignore")
session = ort.InferenceSession("batched.onnx", providers=["DmlExecutionProvider"])
random = np.random.default_rng(0)
"""
# This stands in for a GPU that gets one run wrong, below the recorder.
ONE_WRONG_RUN = """
class Faulty:
    def __init__(self, inner):
        self.inner, self.runs = inner, 0
    def __getattr__(self, name):
        return getattr(self.inner, name)
    def run(self, *given):
        self.runs += 1
        return [-y if self.runs == 30 else y for y in self.inner.run(*given)]
session._sess = Faulty(session._sess)
for _ in range(50):
    session.run(None, {"x": random.normal(size=(8, 4)).astype("f")})
"""
MODEL = "dmlbisect-capture/batched.onnx"


def captured(text, *flags):
    """The fake machine lacks this onnxruntime, so another release stands in for it."""
    return capture(script(SESSION + text), flags=flags)


def test_a_healthy_program_with_many_runs_costs_one_cpu_run_for_each(machine, call):
    captured(ONE_WRONG_RUN.replace("== 30", "== 0"))
    assert call("check", MODEL).exit_code == 0
    assert (machine.cpu_runs, len(machine.trials)) == (51, 1)


@pytest.mark.parametrize("command", ["check", "fix", "run"])
def test_wrong_outputs_that_a_replay_does_not_show_are_never_good(machine, call, command):
    captured(ONE_WRONG_RUN)
    done = call(command, MODEL, *(["--axis", "adapter"] if command == "run" else []))
    assert done.exit_code == (125 if command == "check" else 1)
    assert ("not reproduced" in done.stdout, "run 30" in done.stderr) == (True, True)


def test_the_command_after_a_check_still_has_the_recording(machine, call):
    captured(ONE_WRONG_RUN)
    machine.rule = lambda job: "W" if len(job["tasks"][0]["feeds"]) > 2 else None
    checked = json.loads(call("check", MODEL, "--json").stdout)
    assert "run 30" in call(*checked["next_command"].split()[1:], "--budget", "0.001").stderr


def test_a_crash_that_a_replay_does_not_show_is_never_good(machine, call):
    done = captured('session.run(None, {"x": x})\nos.abort()')
    assert "The program crashed outside any run" in done.stderr
    checked = call("check", MODEL)
    assert (checked.exit_code, "not reproduced" in checked.stdout) == (125, True)


def test_past_the_limit_the_runs_most_likely_to_fail_are_kept():
    text = """
for n in range(1, 1001):
    x = random.uniform(0.9, 1, size=(9 if n == 300 else 8, 4)).astype("f")
    x[0, 0] = {500: np.nan, 701: 400}.get(n, 1)
    session.run(None, {"x": x})
"""
    said = captured(text, "--max-size", "0.00005").stderr
    runs = Path("dmlbisect-capture/.runs")
    kept = {run.place: run for run in runs_in(files_of_runs(runs)) if run.is_kept}
    assert kept.keys() >= {1, 300, 500, 701, 1000}
    assert np.isnan(kept[500].outputs()["y"][0, 0])
    assert f"{1000 - len(kept)} of its 1000 runs could not be kept" in said
    assert (len(kept) > 20, files.disk_use(runs) <= 50_000) == (True, True)


def test_runs_that_are_gone_are_named(machine, call):
    captured(ONE_WRONG_RUN)
    files.remove(Path("dmlbisect-capture/.runs"))
    done = call("check", MODEL)
    assert (done.exit_code, "are missing from" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("fix", "--apply", "model.onnx"), "--apply needs the program"),
        (("fix",), "no model and no program"),
        (("fix", "--undo", "absent"), "is no folder"),
        (("fix", "--no-proof", "--", "-m", "json"), "are for models"),
        (("check", "--seed", "1", "--", "-m", "json"), "brings its own inputs"),
        (("check", "--dml", "1.12.1", "--", "-m", "json"), "its own DLL"),
        (("check", "model.onnx", "--", "-m", "json"), "takes the place of the models"),
        (("check", "--"), "no program to run"),
    ],
)
def test_a_wrong_call_is_refused_before_the_program_runs(call, words, cause):
    done = call(*words)
    assert (done.exit_code, cause in done.stderr) == (2, True)


def test_a_crash_under_threads_is_not_held_against_the_trial_in_one_thread(machine, call):
    captured('session.run(None, {"x": x})\nos.abort()')
    about = session_of("batched") | {"threads": 2}
    Path(MODEL).with_suffix(".session.json").write_text(json.dumps(about))

    def under_threads(job):
        return "R" if job["settings"]["threads"] and not job["settings"]["lock"] else None

    machine.rule = under_threads
    assert json.loads(call("fix", MODEL, "--json").stdout)["session"] == {"lock": "true"}


OTHER = """
other = ort.InferenceSession("other.onnx", providers=["DmlExecutionProvider"])
other.run(None, {"x": np.ones((4, 8), "f")})
del other
"""


@pytest.mark.parametrize("command", ["check", "fix", "run"])
def test_a_failure_that_takes_another_model_is_replayed_with_that(machine, call, command):
    onnx.save(models.parsed(models.TEXTS["tanh"]), "other.onnx")
    captured(OTHER + ONE_WRONG_RUN)
    orders = []

    def with_the_other(job):
        orders.append([(each["does"], bool(each["model"])) for each in job["order"]])
        return "R" if job["order"] and not job["settings"]["config"] else None

    machine.rule = with_the_other
    done = call(command, MODEL, "--json", "--source", machine.feed)
    start = [("make", False), ("make", True), ("run", False), ("release", False), ("run", False)]
    assert (orders[0], next(filter(None, orders))[:5]) == ([], start)
    found = json.loads(done.stdout)
    if command == "fix":
        assert (found["cured"], found["session"]) == (True, {"ep.dml.disable_graph_fusion": "1"})
    else:
        assert (found.get("verdict") or found["fault"]) == "wrong"
        assert "--together" in done.stdout


def test_together_needs_a_recording_with_other_models(call, case):
    done = call("check", *case.words, "--together")
    assert (done.exit_code, "no recording shows" in done.stderr) == (2, True)


def test_a_program_that_fell_back_to_the_cpu_is_not_good(machine):
    captured('session.run(None, {"x": x})')
    run = Observed(Path(), {Path(MODEL): session_file_of(Path(MODEL))}, 0, "")
    verdict, sentence = run.verdict({"batched": "good"})
    assert (verdict.value, "fell back to the CPU" in sentence) == ("untestable", True)
