"""Progress, and what a report leads with."""

import re
from dataclasses import replace
from pathlib import Path

import onnx

from dmlbisect._commands.cli.terminal import wrapped
from dmlbisect._report import explained
from dmlbisect._trial.log.explanation import Workaround

from ..support import models


def test_progress_counts_the_trials_and_says_none_twice(machine, call, case):
    machine.picture("G G G G W W")
    done = call("run", *case.words, "--source", machine.feed, "--good", "1.9", "--bad", "1.15.4")
    lines = [line for line in done.stderr.splitlines() if line.startswith("DirectML")]
    counts = [re.search(r"\((\d+) of at most (\d+) trials, up to \d+ s to go", t) for t in lines]
    assert [int(match[1]) for match in counts[:-1]] == list(range(1, len(lines)))
    assert all(int(match[2]) >= len(lines) for match in counts[:-1])
    assert len({line.partition(":")[0] for line in lines}) == len(lines)
    assert "off by" not in done.stderr


def test_the_next_processes_start_ahead_and_each_trial_has_its_own(machine, run, monkeypatch):
    machine.picture("G G G G W W")
    events, spawn = [], machine.spawn
    monkeypatch.setattr(machine, "spawn", lambda *given: events.append("start") or spawn(*given))
    machine.rule = lambda job: events.append("used" if job["persistent"] else "trial")
    machine.cpu_rule = lambda job: events.append("reference")
    run()
    assert events[:5] == ["start", "start", "start", "reference", "start"]  # one lists the GPUs
    assert (events.count("trial"), events.count("used")) == (5, 0)


def test_no_line_breaks_inside_a_version_or_a_command():
    text = "The first bad release is one of 1.13.0 and 1.13.1, with onnxruntime-directml 1.24.4."
    for width in range(5, 90):
        assert wrapped(text, width).split() == text.split()
    assert wrapped("Next: dmlbisect fix a b c", 9) == "Next: dmlbisect fix a b c"


def test_a_report_names_the_operator_one_runtime_and_the_values(machine, run, call):
    machine.picture("G G G G W W")
    machine.behave.update({("1.30.0", "1.15.4"): "G"})
    machine.windowsml_wheels = ["1.30.0"]
    folder = Path(run("--ort", "1.17.3")["run_dir"])
    assert "Tanh" not in (folder / "report.md").read_text().splitlines()[0]
    call("explain", folder)
    text = (folder / "report.md").read_text()
    assert "Wrong outputs from Tanh since" in text.splitlines()[0]
    assert "Version or Commit ID\n\n1.17.3\n" in text
    assert ("onnxruntime-directml==1.17.3" in text, "onnxruntime 1.24.4 too" in text) == (
        True,
        True,
    )
    assert text.index("### To reproduce") < text.index("The small model") < text.index("Releases")
    assert re.search(r"expected and actual values\n\n\| Output \| Element \| CPU \|", text)


def test_a_report_holds_onnxruntimes_message_and_no_path_from_the_graphs_name(
    machine, run, tmp_path
):
    machine.picture("G G G G E E")
    case = models.write(tmp_path, "tanh")
    (model := onnx.load(case.model)).graph.name = r"D:\secret project\model.h5"
    onnx.save(model, case.model)
    text = Path(run(case=case)["run_dir"], "report.md").read_text()
    assert ("80070057 Falscher Parameter" in text, "secret" in text) == (True, False)


def test_an_equal_time_reads_as_fast():
    same = Workaround("", True, "", {}, 0, seconds=0.002, slowdown=1.02)
    assert explained.detail(same) == "2 ms a run, as fast as without it"
    assert "1.5 times as long as" in explained.detail(replace(same, slowdown=1.5))
