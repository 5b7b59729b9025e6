"""A fresh clone on Windows Python inside Wine, where the product takes its native host.

Wine's session has no network, so the wheels are fetched first and served from a folder.
"""

import json
import shutil
import subprocess
import sys

from dmlbisect._env.uv import WHEEL

from .conftest import CACHE, CHECKOUT

_DRIVER = """
import json, os, subprocess, sys
command, settings, path, out = json.load(open("call.json"))
env = {**os.environ, **settings, "PATH": ";".join([*path, os.environ["PATH"]])}
with open(out, "wb") as file:
    sys.exit(subprocess.call(command, env=env, stdout=file))
"""


class Windows:
    def __init__(self, space, folder):
        self._space, self.folder, self.path = space, folder, space.host.path
        self.pythons = [space.host.own_python(range(m, m + 1))[1] for m in (11, 10)]
        self.clone = folder / "a clone"
        for name in ("dmlbisect", "scripts"):
            shutil.copytree(CHECKOUT / name, self.clone / name)
        for name in ("launch.cmd", "pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(CHECKOUT / name, self.clone)
        (folder / "driver.py").write_text(_DRIVER)
        self._wheels = CACHE / "windows-wheels"
        self._fetch_wheels()

    def _fetch_wheels(self):
        more, pins = self.folder / "more.txt", self.folder / "pins.txt"
        more.write_text("hatchling\neditables\nnumpy<2\n")  # Wine can't load NumPy 2
        target = ("--python-platform", "x86_64-pc-windows-msvc", "--python-version", "3.11")
        self._space.uv.run("pip", "compile", *target, CHECKOUT / "pyproject.toml", more, "-o", pins)
        for python, wanted in (
            ("3.11", ["-r", pins, f"{WHEEL}==1.24.4"]),
            ("3.10", ["numpy<2", f"{WHEEL}==1.14.1"]),
        ):
            pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", self._wheels]
            only = ["--only-binary", ":all:", "--platform", "win_amd64", "--python-version", python]
            subprocess.run([*pip, *only, *wanted], check=True)
        for wheel in self._wheels.glob("*.whl"):
            page = self.folder / "index" / wheel.name.split("-")[0].replace("_", "-").lower()
            page.mkdir(parents=True, exist_ok=True)
            with (page / "index.html").open("a") as file:
                file.write(f'<a href="{self._url(wheel)}">{wheel.name}</a>\n')

    def venv_with(self, wheel):
        """A user's own environment, made with pip. Returns its Python."""
        self.call(self.path(self.pythons[0]), "-m", "venv", "mine")
        python = self.path(self.folder / "mine/Scripts/python.exe")
        self.call(python, "-m", "pip", "install", "--no-deps", f"{WHEEL}=={wheel}", "numpy<2")
        return python

    def _url(self, path):
        return "file:///" + self.path(path).replace("\\", "/")

    def call(self, *command, code=0):
        """Runs a Windows command, and returns its standard output."""
        settings = {
            "PIP_INDEX_URL": self._url(self.folder / "index"),
            "PIP_COMPILE": "0",
            "DMLBISECT_CACHE": self.path(self.folder / "cache"),
            "VKD3D_DEBUG": "none",
        }
        path = [self.path(python.parent) for python in self.pythons]
        (self.folder / "call.json").write_text(json.dumps([command, settings, path, "out"]))
        log = self.folder / "log"
        found = self._space.host.spawn(self.pythons[0], ["driver.py"], log).wait(900)
        self._space.host.close()
        out = (self.folder / "out").read_text(errors="replace")
        assert found == code, out + log.read_text(errors="replace")
        return out

    def launch(self, *words, code=0):
        return self.call(
            "cmd", "/c", "call", self.path(self.clone / "launch.cmd"), *words, code=code
        )
