"""The whole product on Windows Python, with the native host, from venv to verdict.

What Wine can't show: uv downloading a Python, DXCore's order of GPUs, winget, and NumPy 2.
"""

import json
import shutil
import sys
from pathlib import Path

import pytest

from dmlbisect._util import files

from ..support import models
from .windows import Windows

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="every real test is native here")


@pytest.fixture(scope="module")
def windows(space, tmp_path_factory):
    return Windows(space, tmp_path_factory.mktemp("windows"))


def test_the_readmes_windows_command_in_a_fresh_clone(windows, feed):
    ends = ("--good", "1.12.1", "--bad", "1.13.1")
    result = json.loads(windows.launch("demo", "--source", windows.path(feed), *ends, "--json"))
    assert (result["host"], result["conclusion"]) == ("windows", "regression")
    assert [(t["dll_version"], t["verdict"]) for t in result["trials"]] == [
        ("1.13.1", "wrong"),
        ("1.12.1", "good"),
    ] * 2
    assert all(t["dll_path"].endswith(r"\onnxruntime\capi\DirectML.dll") for t in result["trials"])
    assert (windows.folder / "cache/dmlbisect-1/sandboxes/1.24.4/pyvenv.cfg").is_file()


@pytest.mark.full
def test_explain_with_standing_workers(windows, feed):
    windows.launch("demo", "--source", windows.path(feed), "--good", "1.12.1", "--bad", "1.13.1")
    found = json.loads(windows.launch("explain", "dmlbisect-runs/demo", "--json"))
    assert (found["ending"], found["nodes_after"], found["user_data"]) == ("minimal", 3, [])
    assert found["workarounds"][0]["works"]


@pytest.mark.full
def test_a_runtime_that_needs_another_python(windows, tmp_path):
    model, inputs = map(windows.path, models.write(tmp_path, "glu"))
    trial = json.loads(
        windows.launch("check", model, "--inputs", inputs, "--ort", "1.14.1", "--json")
    )
    assert (trial["verdict"], trial["dll_version"]) == ("good", "1.10.1")


_PIN_WHILE_LOADED = """
import ctypes, subprocess, sys
ctypes.WinDLL(sys.argv[1])
sys.exit(subprocess.call(sys.argv[2:]))
"""


@pytest.mark.full
def test_a_pin_in_a_venv_whose_dll_is_in_use(windows, feed):
    python = windows.venv_with("1.24.4")
    dll = windows.folder / "mine/Lib/site-packages/onnxruntime/capi/DirectML.dll"
    original = dll.read_bytes()
    windows.launch("--version")
    tool = windows.path(windows.clone / ".venv/Scripts/dmlbisect.exe")
    pin = (tool, "pin", "1.12.1", "--source", windows.path(feed), "--python", python, "--json")
    pinned = json.loads(windows.call(python, "-c", _PIN_WHILE_LOADED, windows.path(dll), *pin))
    assert (pinned["proof"]["host"], pinned["sha256"]) == ("windows", files.digest(dll))
    assert len(list(dll.parent.glob(".dmlbisect/*.used"))) == 1  # it could only be moved aside
    windows.call(tool, "unpin", "--python", python)
    assert (dll.read_bytes() == original, dll.with_name(".dmlbisect").exists()) == (True, False)


_FAMILY = """
import pathlib, subprocess, sys, psutil
from dmlbisect._util.process import run_logged
sleep = "import time; time.sleep(600)"
parent = f"import subprocess, sys; print(subprocess.Popen([sys.executable, '-c', {sleep!r}]).pid, flush=True); {sleep}"
log = pathlib.Path("family.log").absolute()
assert run_logged([sys.executable, "-c", parent], log, 8) is None
pid = int(log.read_text())
print(psutil.pid_exists(pid) and psutil.wait_procs([psutil.Process(pid)], 10)[1] or "ended")
"""  # noqa: E501


@pytest.mark.full
def test_a_time_out_ends_the_whole_job(windows):
    windows.launch("--version")
    python = windows.path(windows.clone / ".venv/Scripts/python.exe")
    assert windows.call(python, "-c", _FAMILY).strip() == "ended"


_DPAPI = """
import base64, ctypes
from dmlbisect._env.sources.dpapi import Blob, decrypt
given, entropy, out = map(ctypes.byref, (Blob.of(b"token"), Blob.of(b"NuGet"), found := Blob()))
assert ctypes.WinDLL("crypt32").CryptProtectData(given, None, entropy, None, None, 1, out)
print(decrypt(base64.b64encode(ctypes.string_at(found.data, found.size)).decode()), decrypt("AAAA"))
"""


@pytest.mark.full
def test_a_password_that_windows_encrypted(windows):
    windows.launch("--version")
    python = windows.path(windows.clone / ".venv/Scripts/python.exe")
    assert windows.call(python, "-c", _DPAPI).split() == ["token", "None"]


@pytest.mark.full
def test_long_paths_and_a_command_on_the_native_host(windows, feed):
    folder = windows.folder.joinpath(*["a long name"] * 24)
    folder.mkdir(parents=True)
    model, inputs = (str(p.relative_to(windows.folder)) for p in models.write(folder, "glu"))
    windows.launch("check", model, "--inputs", inputs, "--out", f"{model}.run", code=1)
    models.write(windows.folder, "glu")
    shutil.copy(Path(models.__file__).with_name("gate_script.py"), windows.folder)
    words = ("--command", "gate_script.py glu.onnx glu.npz", "--source", windows.path(feed))
    windows.launch("check", *words, "--dml", "1.13.1", code=1)


@pytest.mark.full
def test_a_python_behind_a_bat_shim(windows):
    (shims := windows.folder / "shims").mkdir()
    (shims / "python.bat").write_text(f'@"{windows.path(windows.pythons[0])}" %*\r\n')
    launch = windows.path(windows.clone / "launch.cmd")
    (shims / "go.cmd").write_text(f'@set PATH={windows.path(shims)}\r\n@"{launch}" --version\r\n')
    assert "dmlbisect, version" in windows.call("cmd", "/c", "call", windows.path(shims / "go.cmd"))


@pytest.mark.full
def test_capture_and_run_on_the_native_host(windows, feed):
    python = windows.venv_with("1.24.4")
    given = [models.write(windows.folder, n).model.name for n in ("batched", "free_gate", "glu")]
    script = windows.path(Path(models.__file__).with_name("application.py"))
    windows.launch("capture", "--out", "app", "--python", python, "--", script, *given, code=2)
    words = "run", "app", "--source", windows.path(feed), "--range", "1.12.1:1.13.1", "--json"
    assert json.loads(windows.launch(*words))["recommended"] == "1.12.1"
