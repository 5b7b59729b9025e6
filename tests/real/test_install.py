"""The package, installed outside the checkout in each way that users have."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from uv import find_uv_bin

from dmlbisect._env.host.wine import setup
from dmlbisect._env.host.wine.container import WINE_LIB
from dmlbisect._env.index import index_environment
from dmlbisect._util import files

from ..support import models
from .conftest import CACHE, CHECKOUT
from .customer import Customer
from .test_cases import GATE, brief

SCRIPTS = "Scripts" if sys.platform == "win32" else "bin"


def call(*words, **settings):
    env = {**os.environ, **index_environment(), "DMLBISECT_CACHE": str(CACHE), **settings}
    env.pop("PYTHONPATH", None)
    done = subprocess.run(list(map(str, words)), env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    call(find_uv_bin(), "build", "--python", sys.executable, "--out-dir", folder, CHECKOUT)
    return next(folder.glob("*.whl"))  # built from the source distribution


def test_the_wheel_holds_the_whole_package_and_nothing_else(wheel):
    names = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name}
    ours = [p for p in (CHECKOUT / "dmlbisect").rglob("*") if p.is_file() and p.suffix != ".pyc"]
    assert names == {path.relative_to(CHECKOUT).as_posix() for path in ours}
    assert "dmlbisect/py.typed" in names
    assert next(wheel.parent.glob("*.tar.gz")).stat().st_size < 2_000_000


def installed(way, wheel, folder):
    """The words that start the command."""
    uv, python = find_uv_bin(), folder / "venv" / SCRIPTS / "python"
    if way == "uvx":
        return [uv, "tool", "run", "--python", sys.executable, "--from", wheel, "dmlbisect"]
    if way == "pipx":
        places = {"PIPX_HOME": folder / "pipx", "PIPX_BIN_DIR": folder / "bin"}
        places["PIPX_MAN_DIR"] = folder / "man"
        call(uv, "tool", "run", "--python", sys.executable, "pipx", "install", wheel, **places)
        return [shutil.which("dmlbisect", path=folder / "bin")]
    if way == "git":
        call(sys.executable, "-m", "venv", folder / "venv")
        call(python, "-m", "pip", "install", f"git+{CHECKOUT.as_uri()}")
        return [python, "-m", "dmlbisect"]
    call(uv, "venv", "--python", sys.executable, folder / "venv")
    call(uv, "pip", "install", "--python", folder / "venv", wheel)
    return [python.with_name("dmlbisect")]


@pytest.mark.full
@pytest.mark.parametrize("way", ["wheel", "git", "pipx", "uvx"])
def test_the_demo_and_its_cure(wheel, space, tmp_path, way):
    tool, ends = installed(way, wheel, tmp_path), ("--good", "1.12.1", "--bad", "1.13.1")
    result = json.loads(call(*tool, "demo", *ends, "--json"))
    assert brief(result) == GATE
    if way in ("wheel", "git"):
        assert json.loads(call(*tool, "fix", result["run_dir"], "--json"))["verdict"] == "good"
        call(*tool, "kit", f"{result['run_dir']}/gate.dml.onnx", "--out", "kit.zip")
        if sys.platform == "linux":
            customer = Customer(space.host.setup.folder, tmp_path / "customer").unzip("kit.zip")
            assert "No fault was found" in customer.double_click()


@pytest.mark.parametrize("steps", [["adapters"], pytest.param([], marks=pytest.mark.full)])
def test_the_selftest(tool, tmp_path, steps):
    found = tool("selftest", *steps, "--source", "pypi")
    assert len(found["steps"]) == (len(steps) or 7)
    assert all(step["as_expected"] for step in found["steps"])
    assert tmp_path.name not in (tmp_path / "dmlbisect-selftest.json").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a Wine host")
def test_the_host_of_an_earlier_release_gets_this_bridge_unasked(
    space, tool, tmp_path, monkeypatch
):
    folder = space.host.setup.folder.with_name("earlier")
    files.remove(folder)
    subprocess.run(["cp", "-al", space.host.setup.folder, folder], check=True)
    try:
        bridge = folder / "root" / WINE_LIB[1:] / "x86_64-unix/d3d12.dll.so"
        for file in (bridge, folder / "root" / setup._BRIDGE_STAMP):
            file.unlink()
        monkeypatch.setenv("DMLBISECT_WINE", str(folder))
        assert (
            tool("check", *models.write(tmp_path, "tanh").words, "--offline")["verdict"] == "good"
        )
        assert b"D3D12GetInterface" in bridge.read_bytes()
    finally:
        files.remove(folder)
