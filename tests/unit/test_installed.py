"""Finding the user's own onnxruntime and DLL."""

import os
import sysconfig
import venv
from pathlib import Path

import pytest

from dmlbisect._env.sandbox.installed import find_installed

from ..support.dlls import stand_in
from ..support.machine import install_wheel


def environment(folder, wheel):
    """A real venv. Returns its Python."""
    venv.create(folder, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("nt" if os.name == "nt" else "posix_prefix", {"base": str(folder)})
    install_wheel(Path(paths["purelib"]), wheel)
    return Path(paths["scripts"], "python.exe" if os.name == "nt" else "python")


def test_the_flag_then_the_active_environment_then_path(tmp_path, monkeypatch):
    def found(python=None):
        return str(find_installed(python, None, tmp_path).onnxruntime)

    monkeypatch.setenv("PATH", str(environment(tmp_path / "path", "1.15.1").parent))
    assert found() == "1.15.1"
    monkeypatch.setenv("VIRTUAL_ENV", str(environment(tmp_path / "on", "1.16.3").parent.parent))
    assert found() == "1.16.3"
    assert found(environment(tmp_path / "named", "1.17.3")) == "1.17.3"


@pytest.mark.parametrize("place", [".", "runtimes/win-x64/native"])
def test_a_native_application(tmp_path, place):
    folder = tmp_path / "app" / place
    folder.mkdir(parents=True)
    (folder / "onnxruntime.dll").write_bytes(stand_in("1.21.24.322", "onnxruntime.dll"))
    (folder / "DirectML.dll").write_bytes(stand_in("1.13.1"))
    found = find_installed(None, tmp_path / "app", tmp_path)
    assert (str(found.onnxruntime), found.exact) == ("1.21.0", False)
    assert found.dll == folder / "DirectML.dll"


@pytest.mark.parametrize("wheel", ["1.20.1", "1.20.1.post1", "1.20.1+ours", "1.20.1.dev7"])
def test_a_frozen_application(tmp_path, wheel):
    install_wheel(tmp_path / "app" / "_internal", wheel)
    assert str(find_installed(None, tmp_path / "app", tmp_path).onnxruntime) == "1.20.1"


@pytest.mark.parametrize("is_node", [False, True])
def test_an_old_runtime_looks_beside_itself_only_under_node(tmp_path, is_node):
    (folder := tmp_path / "app" / "lib").mkdir(parents=True)
    (folder / "onnxruntime.dll").write_bytes(stand_in("1.20.24.322", "onnxruntime.dll"))
    (folder / "DirectML.dll").write_bytes(stand_in("1.15.2"))
    (folder / ("onnxruntime_binding.node" if is_node else "other")).touch()
    found = find_installed(None, tmp_path / "app", tmp_path)
    assert found.place.parent == (folder if is_node else folder.parent)
