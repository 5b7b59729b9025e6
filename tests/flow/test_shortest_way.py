"""No trial that tells nothing, and the answer first."""

import json
import os
from pathlib import Path

import click
import pytest

from dmlbisect._application.genai import as_genai_runs
from dmlbisect._commands.cli import terminal
from dmlbisect._model.genai import genai_in

from ..support.dlls import stand_in


def test_a_model_that_is_good_on_your_dll_is_tried_only_on_the_newest_too(machine, run, own):
    result = run(*own("1.16.3"))
    assert [release for _, release, _ in machine.trials] == ["1.12.1", "1.15.4"]
    assert (result["conclusion"], result["recommended"]) == ("no-fault", "1.15.4")
    assert any("give --all" in note for note in result["notes"])
    machine.picture("G W G G G G")
    assert run(*own("1.16.3"), "--all")["first_bad"] == "1.10.1"


def test_no_dll_is_tried_below_one_that_the_runtime_cannot_drive(machine, run):
    machine.picture("G G G G W W")
    for release in ("1.9.0", "1.10.1", "1.12.0", "1.12.1"):
        machine.behave["1.24.4", release] = "E"
    result = run()
    assert (result["last_good"], result["onnxruntime"]) == ("1.12.1", "1.16.3")
    assert {r for runtime, r, _ in machine.trials if runtime == "1.24.4"} == {
        "1.15.4",
        "1.13.1",
        "1.12.1",
    }


@pytest.mark.parametrize("release", ["1.6.0", "1.10.1"])  # The first makes no device.
def test_a_dll_that_is_only_too_old_is_named_and_nothing_is_rewritten(
    machine, call, case, own, release
):
    machine.behave[release] = "E"
    setup = own("1.24.4", stand_in(release))
    result = json.loads(call("fix", *case.words, *setup, "--json").stdout)
    assert result["headline"].startswith(f"DirectML {release} is only too old")
    assert (result["model"], result["session"]) == (None, {"directml": "1.15.4"})
    assert result["install"][0].startswith("dmlbisect pin 1.15.4 --dir")
    assert len(machine.trials) <= 2


def test_a_fix_that_has_tried_every_dll_does_not_point_to_run(machine, call, case):
    machine.picture("W W W W W W")
    result = json.loads(call("fix", *case.words, "--source", machine.feed, "--json").stdout)
    assert (result["cured"], result["next_command"]) == (False, None)


@pytest.mark.parametrize(
    ("command", "start"),
    [("run", "With onnxruntime"), ("check", "DirectML 1.15.4"), ("scan", "No known fault")],
)
def test_the_answer_comes_first(machine, call, case, command, start):
    machine.picture("G G G G W W")
    words = [case.words[0]] if command == "scan" else [*case.words, "--source", machine.feed]
    assert call(command, *words).stdout.lstrip().startswith(start)


def test_a_long_result_is_cut_between_paragraphs_and_kept_whole(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr("shutil.get_terminal_size", lambda: os.terminal_size((400, 12)))
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    text = "The answer.\n" + "".join(f"\nCode {n}:\n  one\n  two\n" for n in range(9))
    with terminal.one_screen(tmp_path / "cache"):
        click.echo(text, nl=False)
    *shown, last = capsys.readouterr().out.splitlines()
    assert (len(shown), shown[0], shown[-1]) == (9, "The answer.", "  two")
    assert Path(last.removeprefix("The rest is in ")).read_text() == text


def test_the_released_session_is_among_the_known_faults(call):
    assert "released-session" in call("faults").stdout
    assert "keep it" in call("faults", "released-session").stdout


def test_a_genai_folder_brings_its_own_session_options(tmp_path):
    own = {
        "graph_optimization_level": "ORT_ENABLE_BASIC",
        "session.disable_prepacking": "1",
        "disable_quant_qdq": True,
        "log_id": "onnxruntime-genai",
        "provider_options": [{"dml": {"device_index": "1", "enable_graph_capture": "0"}}],
    }
    stages = [
        {"head": {"filename": "head.onnx", "session_options": {}}, "b": {"filename": "b.onnx"}}
    ]
    decoder = {"filename": "a.onnx", "session_options": own, "pipeline": stages}
    config = {"model": {"decoder": decoder}, "search": {"past_present_share_buffer": True}}
    (tmp_path / "genai_config.json").write_text(json.dumps(config))
    assert [file.stem for file in genai_in(tmp_path).models] == ["a", "head", "b"]
    options, gpu = as_genai_runs(tmp_path / "a.onnx")
    assert (options.optimisation, options.shares_buffers, gpu) == ("ORT_ENABLE_BASIC", True, "1")
    assert [*dict(options.config)] == ["session.disable_prepacking", "session.disable_quant_qdq"]
    assert not as_genai_runs(tmp_path / "head.onnx")[0]
