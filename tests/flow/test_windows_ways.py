"""What only Windows does, as far as fakes can show it."""

import errno
import json
import os
import platform
import sys
import sysconfig
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from dmlbisect._env import uv
from dmlbisect._env.cache import cache
from dmlbisect._env.host import choice
from dmlbisect._env.host.native import NativeHost
from dmlbisect._env.sandbox import installed, msvcp
from dmlbisect._env.sources import config
from dmlbisect._report.lines import lines_for
from dmlbisect._trial.setup import Setup
from dmlbisect._util.errors import InputError, MachineError
from dmlbisect._util.progress import Progress
from dmlbisect._worker.protocol import JOB, REPORT
from scripts import bootstrap

from ..support.dlls import stand_in
from ..support.machine import GPU

DEFAULT_ROOT = cache.default_root  # The tests replace it.


@pytest.fixture
def system32(tmp_path, monkeypatch):
    monkeypatch.setenv("SYSTEMROOT", str(tmp_path / "Windows"))
    (folder := tmp_path / "Windows/System32").mkdir(parents=True)
    return folder


@pytest.fixture
def app(tmp_path):
    (folder := tmp_path / "app").mkdir()
    (folder / "onnxruntime.dll").write_bytes(stand_in("1.20.24.1", "onnxruntime.dll"))
    return folder


def test_the_stores_python_keeps_its_cache_outside_appdata(tmp_path, monkeypatch):
    monkeypatch.delenv("DMLBISECT_CACHE")
    monkeypatch.setattr(cache, "default_root", DEFAULT_ROOT)
    monkeypatch.setattr(cache, "_usual_root", lambda: tmp_path / "AppData")
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    (earlier := cache.Cache.at()).home.mkdir(parents=True)
    monkeypatch.setattr(sys, "base_prefix", r"C:\Program Files\WindowsApps\Python.3.12_x64")
    assert cache.Cache.at() == cache.Cache(tmp_path / ".cache/dmlbisect", earlier)


def test_a_cache_whose_path_is_too_long_is_refused_unless_it_is_there(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "longest_root", lambda: len(str(tmp_path)) + 15)
    deep = cache.Cache.at(tmp_path / ("long" * 5))
    with pytest.raises(InputError, match="too long"):
        deep.writable()
    deep.home.mkdir(parents=True)
    assert deep.writable().homes[1:] == [deep.home]


@pytest.mark.parametrize("build", ["win-amd64", "win-arm64"])
def test_an_x64_python_on_an_arm_processor_is_taken(monkeypatch, build):
    with monkeypatch.context() as patch:
        patch.setattr(platform, "machine", lambda: "ARM64")
        patch.setattr(sysconfig, "get_platform", lambda: build)
        patch.setattr(choice, "sys", type("sys", (), {"platform": "win32"}))
        if build == "win-amd64":
            assert isinstance(choice.host_for_this_machine(Path(), False, Progress()), NativeHost)
        else:
            with pytest.raises(MachineError, match="an x64 Python"):
                choice.host_for_this_machine(Path(), False, Progress())


@pytest.mark.parametrize(("finishes", "verdict"), [(True, "good"), (False, "hang")])
def test_a_slow_session_is_no_hang_within_its_own_limit(
    machine, call, case, monkeypatch, finishes, verdict
):
    spawn = machine.spawn

    class Slow:
        """Stays in the session stage for 300 s of the waits that it is asked for."""

        def __init__(self, program, arguments, log):
            self.worker, self.job, self.waited = spawn(program, arguments, log), log.parent / "0", 0
            self.end = self.worker.end

        def wait(self, timeout):
            if json.loads((self.job / JOB).read_text())["adapter"] is None or self.waited > 300:
                return self.worker.wait(timeout)
            if not self.waited:
                machine.run(Path("python.exe"), self.job, self.job / "log", False)
                report = json.loads((self.job / REPORT).read_text())
                (self.job / REPORT).write_text(json.dumps(report | {"stage": "session"}))
            self.waited += timeout
            return None

    monkeypatch.setattr(machine, "spawn", Slow)
    limit = () if finishes else ("--session-timeout", 200)
    trial = json.loads(call("check", *case.words, "--timeout", 5, *limit, "--json").stdout)
    assert (trial["verdict"], "--session-timeout" in trial["reason"]) == (verdict, not finishes)


def test_an_old_visual_cpp_library_is_named_with_its_version(tmp_path, system32):
    (tmp_path / "pyvenv.cfg").write_text(f"home = {tmp_path}\n")
    (system32 / "msvcp140.dll").write_bytes(stand_in("14.29.30139", "msvcp140.dll"))
    assert "System32" in msvcp.advice_on_import(tmp_path)
    (tmp_path / "msvcp140.dll").write_bytes(stand_in("14.27.29016", "msvcp140.dll"))
    assert f"{tmp_path / 'msvcp140.dll'} in version 14.27.29016" in msvcp.advice_on_import(tmp_path)
    (tmp_path / "msvcp140.dll").write_bytes(stand_in("14.44.35208", "msvcp140.dll"))
    assert msvcp.old_library_of(tmp_path) is None


def test_doctor_does_not_blame_the_driver_for_an_import(machine, call, run, monkeypatch):
    run()

    def fails(job, report, folder):
        report.stage, report.error = "start", "DLL load failed while importing"
        return 0

    monkeypatch.setattr(machine, "_work", fails)
    said = call("doctor", "--source", machine.feed).stdout
    assert ("Visual C++" in said, "Update the GPU's driver" in said) == (True, False)


@pytest.mark.parametrize(
    ("own", "systems", "code", "words"),
    [
        ("1.15.2", "1.15.5", 0, "app/DirectML.dll. Its onnxruntime can drive that"),
        (None, "1.15.5", 0, "System32/DirectML.dll, since it has no DLL of its own"),
        (None, "1.6.0", 3, "can't make a device"),
        ("1.12.1", None, 0, "was made for 1.15.2"),
        (None, None, 3, "Windows has none"),
    ],
)
def test_doctor_says_which_dll_an_application_would_load(
    machine, call, app, system32, own, systems, code, words
):
    for folder, release in ((app, own), (system32, systems)):
        if release:
            (folder / "DirectML.dll").write_bytes(stand_in(release))
    done = call("doctor", "--dir", app, "--source", machine.feed)
    assert (done.exit_code, words in done.stdout.replace(os.sep, "/")) == (code, True)


def test_the_systems_dll_is_tried_like_any_release(machine, run, system32):
    (system32 / "DirectML.dll").write_bytes(stand_in("1.15.5"))
    machine.picture("G G G G W W")
    assert run("--source", "system", "--range", "1.13.1:1.15.5")["fixed_in"] == "1.15.5"


def test_a_native_application_takes_the_first_gpu_and_is_not_told_of_pip(machine, run, app):
    (app / "DirectML.dll").write_bytes(stand_in("1.15.4"))
    machine.adapters = [replace(GPU, fastest=False), replace(GPU, index=1, name="Fast")]
    machine.picture("G G G G W W")
    machine.behave.update({("1.20.1", r): "E" for r in ("1.9.0", "1.10.1", "1.12.0", "1.12.1")})
    result = run("--dir", app)
    assert (result["adapter"], "pip install" in json.dumps(result)) == (GPU.name, False)
    assert "Microsoft.ML.OnnxRuntime.DirectML 1.16.3" in " ".join(result["notes"])


def test_a_command_names_no_gpu(machine, call):
    Path("script.py").touch()
    done = call("run", "--command", "script.py", "--source", machine.feed)
    report = next(Path("dmlbisect-runs").glob("*/report.md")).read_text()
    assert (done.exit_code, GPU.name in done.output + report) == (0, False)


@pytest.mark.parametrize(
    ("runtime", "languages"), [("1.16.3", []), ("1.17.3", ["C++"]), ("1.18.0", ["C#", "C++"])]
)
def test_no_language_gets_a_line_that_throws(runtime, languages):
    code = lines_for(Setup(runtime, None, GPU, "metacommands off").session, 0, "m.onnx", runtime)
    assert [name for name in code if 'AppendExecutionProvider("DML"' in code[name]] == languages


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for py is a shell script")
def test_the_users_python_is_found_through_py(tmp_path, monkeypatch):
    listing = " -V:3.13          /old/python.exe\n -V:3.12 *        /My Python/python.exe"
    (launcher := tmp_path / "py").write_text(f"#!/bin/sh\necho '{listing}'\n")
    launcher.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    found = [path for path, _ in installed._known_to_py(tmp_path)]
    assert found == ["/My Python/python.exe", "/old/python.exe"]


def test_the_users_additional_nuget_settings_are_read(tmp_path):
    (folder := config.user_folder() / "config").mkdir(parents=True)
    source = '<packageSources><add key="own" value="https://feed.invalid/i.json"/></packageSources>'
    (folder / "Company.Config").write_text(f"<configuration>{source}</configuration>")
    assert "own" in config.read_config(tmp_path, "public").sources


def test_a_full_disk_is_named_by_the_folder_that_is_on_it(machine, call, case, monkeypatch):
    sync = os.fsync

    def full(descriptor):
        if Path("elsewhere/log.jsonl").exists():
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", full)
    done = call("run", *case.words, "--source", machine.feed, "--out", "elsewhere")
    assert (done.exit_code, f"holds {Path('elsewhere').resolve()} is full" in done.stderr) == (3, 1)


def test_visual_studios_folder_of_other_packages_gets_no_warning(machine, call, tmp_path):
    (offline := tmp_path / "NuGetPackages").mkdir()
    sources = f'<clear/><add key="vs" value="{offline}"/><add key="own" value="{machine.feed}"/>'
    Path("nuget.config").write_text(
        f"<configuration><packageSources>{sources}</packageSources></configuration>"
    )
    assert call("versions").stderr == ""
    assert "holds no release" in call("versions", "--source", offline, "--source", "own").stderr


def test_uvs_error_448_is_not_put_down_to_the_network(tmp_path, monkeypatch):
    def fails(command, log, *_):
        log.write_text("error: Failed to create Python minor version link directory (os error 448)")
        return 2

    monkeypatch.setattr(uv, "run_logged", fails)
    with pytest.raises(MachineError, match="OneDrive") as raised:
        uv.Uv(tmp_path, tmp_path, offline=False).run("venv")
    assert "mirror" not in str(raised.value)


@pytest.mark.parametrize(("has_network", "code"), [(True, None), (False, 3)])
def test_launch_moves_to_a_python_that_onnxruntime_has_a_wheel_for(
    tmp_path, monkeypatch, capsys, has_network, code
):
    made = []

    def outcome(command, **_):
        made.extend(command[:1] if "venv" in command else [])
        needs_wheel = "--editable" in command or command[-1] == "onnxruntime"
        return int(not has_network or (needs_wheel and not made))

    fake = SimpleNamespace(
        call=outcome,
        check_call=outcome,
        run=lambda command, **_: SimpleNamespace(returncode=outcome(command)),
        check_output=lambda command, **_: "older-python\n",
    )
    monkeypatch.setattr(bootstrap, "subprocess", fake)
    monkeypatch.setattr(bootstrap, "VENV", tmp_path)
    monkeypatch.setattr(bootstrap.venv, "create", lambda *_, **__: None)
    with pytest.raises(SystemExit, match="3") if code else nullcontext():
        bootstrap.install("test")
    assert made == (["older-python"] if has_network else [])
    assert ("Check the network" in capsys.readouterr().err) == (not has_network)
