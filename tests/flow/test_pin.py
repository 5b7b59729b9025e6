"""pin, pin --check and unpin."""

import json
import os
import shutil
from itertools import count
from pathlib import Path

import pytest

from dmlbisect._commands.pin import slot
from dmlbisect._kit.installed import application_words
from dmlbisect._util import files

from ..support.dlls import ARM64, LICENCE, stand_in, write_feed
from ..support.machine import GPU, RELEASES

CAPI = Path("mine/Lib/site-packages/onnxruntime/capi")
DLL, PIN_FILE = CAPI / "DirectML.dll", Path("dmlbisect-pin.json")
ORIGINAL, GOOD = stand_in("1.15.4"), stand_in("1.12.1")


def tree(folder="mine"):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@pytest.fixture
def pin(machine, call, own):
    """`dmlbisect pin` on an environment with onnxruntime 1.24.4, whose DLL is wrong."""
    machine.picture("G G G G W W")
    own("1.24.4")

    def pin(*words, code=0, command="pin", target="mine"):
        named = command == "pin" and not {"--from", "--source"} & {*words}
        done = call(command, *words, "--dir", target, *(["--source", machine.feed] * named))
        assert done.exit_code == code, done.output
        return done

    return pin


@pytest.fixture
def unpin(pin):
    return lambda **options: pin(command="unpin", **options).stdout


@pytest.fixture
def app(tmp_path):
    folder = tmp_path / "app"
    folder.mkdir()
    (folder / "onnxruntime.dll").write_bytes(stand_in("1.24.25.1", "onnxruntime.dll"))
    (folder / "DirectML.dll").write_bytes(ORIGINAL)
    (folder / "LICENSE.txt").write_text("The application's own.")
    return folder


def test_a_run_suggests_a_pin_that_is_proven_recorded_and_explained(pin, run):
    result = run("--dir", "mine")
    assert result["other_commands"][0].startswith("dmlbisect pin ")
    said = pin(result["run_dir"]).stdout
    assert (DLL.read_bytes(), (CAPI / "DirectML.LICENSE.txt").read_bytes()) == (GOOD, LICENCE)
    recorded = json.loads(PIN_FILE.read_text())
    assert (recorded["format"], recorded["directml"]["sha256"]) == (1, files.digest(DLL))
    assert recorded["proof"] == {
        "onnxruntime": "1.24.4",
        "adapter": GPU.name,
        "driver": GPU.driver,
        "host": "fake",
        "model_sha256": result["model_sha256"],
        "other_models_sha256": [],
    }
    assert Path.cwd().name not in PIN_FILE.read_text()
    for line in (
        "the newest release that the run showed good",
        "pyinstaller",
        'pip install onnxruntime-directml==1.16.3 "numpy<2"',
    ):
        assert line in said
    assert "C#" not in said
    assert [path.name for path in CAPI.rglob("*.dll")] == ["DirectML.dll"]


def test_a_wheel_that_fails_its_own_trial_is_not_suggested(machine, pin, run):
    machine.behave["1.16.3", "1.12.1"] = "W"
    assert "pip install" not in pin(run()["run_dir"]).stdout
    assert "pip install" not in pin("1.12.1").stdout


def test_a_run_with_no_good_release_is_refused(machine, pin, run):
    machine.picture("W W W W W W")
    before = tree()
    assert "no release good" in pin(run()["run_dir"], code=2).stderr
    assert tree() == before


@pytest.mark.parametrize("earlier", [None, "1.10.1"])
@pytest.mark.parametrize(("letter", "code"), [("W", 1), ("E", 1), ("O", 1), ("Z", 1), ("K", 130)])
def test_a_pin_that_is_not_proven_is_rolled_back(machine, pin, run, earlier, letter, code):
    folder = run()["run_dir"]
    if earlier:
        pin(earlier)
    before = tree(), PIN_FILE.exists() and PIN_FILE.read_bytes()
    machine.behave["1.12.1"] = letter
    pin(folder, code=code)
    assert (tree(), PIN_FILE.exists() and PIN_FILE.read_bytes()) == before


@pytest.mark.parametrize("letters", ["CG", "CC"])
def test_a_crash_rolls_a_pin_back(machine, pin, run, letters):
    folder, left = run()["run_dir"], iter(letters)
    machine.rule = lambda job: job["release"] == "1.12.1" and next(left, "G")
    pin(folder, code=1)
    assert DLL.read_bytes() == ORIGINAL


def test_a_dll_that_needs_an_older_runtime_is_refused_with_the_line(machine, pin, run, app):
    machine.behave.update({("1.24.4", release): "E" for release in RELEASES[:4]})
    folder = run()["run_dir"]
    ways = {"mine": "onnxruntime-directml==1.16.3", app: "OnnxRuntime.DirectML 1.16.3"}
    for target, way in ways.items():
        before, said = tree(target), pin(folder, code=1, target=target).stderr
        assert (way in said, "pip install" in said) == (True, target == "mine")
        assert tree(target) == before


def test_a_changed_model_is_not_used_as_proof(pin, run, case):
    folder = run()["run_dir"]
    case.model.unlink()
    assert "dmlbisect pin 1.12.1" in pin(folder, code=2).stderr


def test_a_machine_without_a_gpu_pins_only_when_told(machine, pin):
    machine.adapters = []
    assert "--no-proof" in pin("1.12.1", code=3).stderr
    assert DLL.read_bytes() == ORIGINAL
    assert "no proof" in pin("1.12.1", "--no-proof").stdout
    assert json.loads(PIN_FILE.read_text())["proof"] is None


def test_nothing_is_written_through_a_hard_link(pin, unpin):
    os.link(DLL, "in-uvs-cache")
    pin("1.12.1")
    assert Path("in-uvs-cache").read_bytes() == ORIGINAL


def test_unpin_after_two_pins_leaves_all_as_it_was(pin, unpin):
    before = tree()
    pin("1.12.1")
    pin("1.10.1")
    pin("--check")
    unpin()
    assert tree() == before
    assert "Nothing is pinned" in unpin()


@pytest.mark.parametrize("keep_file", [True, False])
def test_check_says_what_a_reinstall_left(pin, own, unpin, keep_file):
    assert "Nothing is pinned" in pin("--check", code=1).stdout
    pin("1.12.1")
    own("1.24.4")
    if not keep_file:
        PIN_FILE.unlink()
    said = pin("--check", code=1).stdout
    assert "asks for DirectML 1.12.1" in said
    assert "there is DirectML 1.15.4" in said
    pin("1.12.1")
    unpin()
    assert DLL.read_bytes() == ORIGINAL


@pytest.mark.parametrize("again", [True, False])
def test_a_strangers_file_is_noticed_and_kept(pin, unpin, again):
    pin("1.12.1")
    files.write(DLL, b"junk")
    assert "not a Windows DLL" in pin("--check", code=1).stdout
    if again:
        pin("1.12.1")
    unpin()
    assert DLL.read_bytes() == ORIGINAL
    assert [path.read_bytes() for path in CAPI.glob("*.replaced")] == [b"junk"]


@pytest.mark.parametrize("again", [True, False])
@pytest.mark.parametrize("wheel", ["1.20.1", "1.16.3"])  # the second ships the pinned DLL itself
def test_no_stale_dll_comes_back_after_another_wheel(pin, own, unpin, wheel, again):
    pin("1.12.1")
    own(wheel)
    shipped = DLL.read_bytes()
    if again:
        pin("1.10.1")
    unpin()
    assert DLL.read_bytes() == shipped
    assert not (CAPI / ".dmlbisect").exists()


def test_an_application_keeps_its_own_licence_and_needs_no_host(machine, pin, unpin, app):
    before = tree(app)
    pin("1.12.1", "--no-proof", target=app)
    assert ((app / "DirectML.dll").read_bytes(), machine.prepared) == (GOOD, False)
    unpin(target=app)
    assert tree(app) == before


def test_an_application_that_had_no_dll_has_none_again(pin, unpin, app):
    (app / "DirectML.dll").unlink()
    before = tree(app)
    pin("1.12.1", "--no-proof", target=app)
    assert (app / "DirectML.dll").read_bytes() == GOOD
    unpin(target=app)
    assert tree(app) == before


def test_an_applications_newer_runtime_gets_no_stale_dll(pin, unpin, app):
    pin("1.12.1", "--no-proof", target=app)
    (app / "onnxruntime.dll").write_bytes(stand_in("1.24.26.9", "onnxruntime.dll"))
    assert "not put back" in unpin(target=app)
    assert (app / "DirectML.dll").read_bytes() == GOOD


def test_another_architecture_is_refused(pin, app):
    Path("arm.dll").write_bytes(stand_in("1.11.0", machine=ARM64))
    assert "not built for x64" in pin("1.11.0", "--dll", "arm.dll", code=2).stderr
    (app / "onnxruntime.dll").write_bytes(stand_in("1.24.25.1", "onnxruntime.dll", ARM64))
    assert "built for ARM64" in pin("1.12.1", code=2, target=app).stderr


def test_the_pin_file_makes_the_same_pin_elsewhere(machine, pin, app, tmp_path):
    pin("1.12.1")
    committed = PIN_FILE.read_bytes()
    pin("--check", code=1, target=app)
    patched = write_feed(tmp_path / "patched", {"1.12.1": stand_in("1.12.1", mark=b"patch")})
    there = ("--from", PIN_FILE, "--cache", "another", "--source", patched)
    assert "a different build" in pin(*there, code=2, target=app).stderr
    pin(*there, "--source", machine.feed, target=app)
    pin("--check", target=app)
    assert ((app / "DirectML.dll").read_bytes(), PIN_FILE.read_bytes()) == (GOOD, committed)


def test_a_pin_file_that_moved_on_fails_the_check(pin):
    pin("1.10.1", "--out", "newer.json")
    pin("1.12.1")
    pin("--check", "--from", "newer.json", code=1)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_pin_file_as_windows_saves_it(pin, encoding):
    pin("1.12.1")
    PIN_FILE.write_bytes(PIN_FILE.read_text().replace("\n", "\r\n").encode(encoding))
    assert "holds" in pin("--check").stdout


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"format": 1', '"format": 2', "Upgrade"),
        ('"version": "1.12.1"', '"version": "1.12.1", "version": "1.9.0"', "twice"),
        ('"format": 1', '"format": "1"', "the number 1"),
        ('"version": "1.12.1"', '"version": "x"', "not a version"),
        ('"sha256"', '"hash"', "directml.sha256"),
        ('"proof"', "<<<<<<< HEAD", "line 10"),
    ],
)
def test_a_damaged_pin_file_is_explained_and_never_overwritten(pin, old, new, said):
    pin("1.12.1")
    PIN_FILE.write_text(PIN_FILE.read_text().replace(old, new))
    assert said in pin("--from", PIN_FILE, code=2).stderr
    assert "--out" in pin("1.10.1", code=2).stderr


@pytest.mark.parametrize("words", [(), ("nowhere",), ("1.99",), ("1.7.0",), ("1.9", "--check")])
def test_a_wrong_call_changes_nothing(pin, words):
    before = tree()
    assert len(pin(*words, code=2).stderr.splitlines()) == 2
    assert tree() == before


@pytest.fixture
def in_use(monkeypatch):
    """As Windows treats a loaded DLL: it can be renamed, and not replaced."""
    rename = files.rename

    def refusing(source, target):
        if target.name == "DirectML.dll" and target.parent.name == "capi" and target.exists():
            raise PermissionError(13, "Access is denied")
        rename(source, target)

    monkeypatch.setattr(slot.files, "rename", refusing)


@pytest.mark.parametrize("busy", [False, True])
@pytest.mark.parametrize("command", [("1.12.1",), "unpin"], ids=["pin", "unpin"])
def test_a_kill_at_any_step_leaves_the_old_state_or_the_new(
    request, pin, unpin, monkeypatch, command, busy
):
    """Each copy of the environment is what a kill just after one change on disk would leave."""
    pin("1.10.1")
    if busy:
        request.getfixturevalue("in_use")
    numbers = count()

    def then_copy(change):
        def changed(*arguments, **options):
            change(*arguments, **options)
            shutil.copytree("mine", f"killed/{next(numbers)}")

        return changed

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", then_copy(os.replace))
        patch.setattr(Path, "unlink", then_copy(Path.unlink))
        unpin() if command == "unpin" else pin(*command)
    new, seen = DLL.read_bytes(), set()
    PIN_FILE.unlink()
    for killed in Path("killed").iterdir():
        dll = killed / DLL.relative_to("mine")
        found = dll.read_bytes() if dll.exists() else None
        seen.add(found)
        pin("--check", target=killed, code=int(found in (ORIGINAL, None)))
        unpin(target=killed)
        assert dll.read_bytes() == ORIGINAL
        assert os.listdir(dll.parent) == ["DirectML.dll"]
    assert seen == {stand_in("1.10.1"), new, *([None] if busy else [])}


def test_a_dll_that_the_applications_runtime_cannot_drive_is_refused(pin, app):
    before = tree(app)
    assert "needs 1.13.1 or later" in pin("1.12.1", code=1, target=app).stderr
    assert tree(app) == before
    said = pin("1.13.1", target=app).stdout
    assert 'Include="Microsoft.AI.DirectML" Version="[1.13.1]" NoWarn="NU1605"' in said
    assert '<package id="Microsoft.AI.DirectML" version="1.13.1"' in said


def test_an_old_runtime_gets_its_pin_beside_the_exe(pin, unpin, call, app):
    (inner := app / "lib").mkdir()
    (app / "onnxruntime.dll").unlink()
    (app / "DirectML.dll").rename(inner / "DirectML.dll")
    (inner / "onnxruntime.dll").write_bytes(stand_in("1.20.24.1", "onnxruntime.dll"))
    before = tree(app)
    assert "only if the program loads it by its path" in call("doctor", "--dir", app).stdout
    assert "its own" not in application_words(app, "lib/onnxruntime.dll")
    pin("1.13.1", target=inner)  # where an earlier release put the pin of `app`
    unpin(target=app)
    assert tree(app) == before
    pin("1.13.1", target=app)
    assert "its own DirectML 1.13.1" in application_words(app, "lib/onnxruntime.dll")
