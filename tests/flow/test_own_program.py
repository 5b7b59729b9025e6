"""--command, on a fake machine."""

import json
import os
from pathlib import Path

import pytest

from ..support.dlls import stand_in

BROKEN = {"1.13.1": 1, "1.15.4": 1}


@pytest.fixture
def app(tmp_path):
    folder = tmp_path / "my app"
    folder.mkdir()
    (folder / "app.exe").write_bytes(b"MZ")
    (folder / "settings.ini").write_text("[a]")
    (folder / "DirectML.dll").write_bytes(stand_in("1.15.4"))
    return folder


@pytest.fixture
def run(call, machine, app):
    def run(*words, command='"my app/app.exe" --name "a b" C:\\dir', code=0):
        done = call("run", "--command", command, "--source", machine.feed, "--json", *words)
        assert done.exit_code == code, done.output
        return json.loads(done.stdout) if done.stdout else done.stderr

    return run


def test_an_application_runs_from_a_private_copy(run, machine, app, call):
    machine.exits = BROKEN | {"1.12.1": 125}
    result = run()
    assert (result["last_good"], result["first_bad"]) == ("1.12.0", "1.13.1")
    assert "fails the command" in result["headline"]
    assert all(trial["dll_version"] == trial["value"] for trial in result["trials"])
    program, *arguments = machine.programs[0]["words"]
    assert arguments == ["--name", "a b", "C:\\dir"]
    assert not Path(program).is_relative_to(app)
    assert (app / "DirectML.dll").read_bytes() == stand_in("1.15.4")
    assert "app.exe" not in Path(result["run_dir"], "report.md").read_text("utf-8")
    assert "only a model can be shrunk" in call("explain", result["run_dir"]).stderr
    assert call("pin", result["run_dir"], "--dir", app).exit_code == 0
    assert (app / "DirectML.dll").read_bytes() == stand_in("1.12.0")


def test_what_a_program_may_write_to_is_no_link(run, machine, app, monkeypatch):
    watch = machine._watch

    def scribbling(program, *rest):
        Path(program["words"][0]).with_name("settings.ini").write_text("changed")
        watch(program, *rest)

    monkeypatch.setattr(machine, "_watch", scribbling)
    assert run()["conclusion"] == "no-fault"
    assert (app / "settings.ini").read_text() == "[a]"


def test_a_script_runs_on_the_users_python(run, machine, own, tmp_path):
    machine.exits, flags = BROKEN, own("1.17.3")
    Path("my test.py").touch()
    result = run(*flags, command="my test.py")
    assert (result["first_bad"], result["onnxruntime"]) == ("1.13.1", "1.17.3")
    python = str(tmp_path / "mine" / "Scripts" / "python.exe")
    assert machine.programs[0]["words"] == [python, "my test.py"]
    assert machine.programs[0]["folder"] == os.getcwd()


@pytest.mark.parametrize(
    ("code", "prints", "verdict", "reason"),
    [
        (0xC0000409, "", "crash", "C0000409 (fail-fast or abort)"),
        (1, "Fehler 0x887a0005", "error", "887A0005 (device removed)"),
        (0, "EP Error x 80070057 when using DML\nFalling back to CPU", "error", "fell back"),
        (0, "EP Error No devices when using DML\nFalling back to CPU", "untestable", "fell back"),
        (2, "bad pixels", "wrong", "exit code 2: bad pixels"),
    ],
)
def test_how_a_program_ends(call, machine, app, code, prints, verdict, reason):
    machine.exits, machine.prints = {"1.15.4": code}, prints
    trial = json.loads(call("check", "--command", app / "app.exe", "--json").stdout)
    assert (trial["verdict"], reason in trial["reason"]) == (verdict, True), trial["reason"]


def test_a_code_above_127_stops_the_search(run, machine):
    machine.exits = {"1.15.4": 0xFFFFFFFF}
    assert "above 127" in run(code=2)


def test_no_verdict_without_the_dll_and_a_note_where_it_cannot_be_seen(run, machine):
    machine.exits, machine.sees = BROKEN, False
    assert "no DirectML.dll was seen" in run(code=1)["headline"]
    machine.sees = "unseen"
    result = run()
    assert result["first_bad"] == "1.13.1"
    assert any("no proof of which DLL" in note for note in result["notes"])


def test_a_finished_run_is_not_replayed(run, machine):
    machine.exits = BROKEN
    assert run()["conclusion"] == "regression"
    machine.exits = {}  # something that it reads has been corrected
    assert run()["conclusion"] == "no-fault"
