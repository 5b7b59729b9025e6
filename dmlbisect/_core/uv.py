"""Resolves and installs onnxruntime-directml wheels with uv, through the user's index."""

import os
import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from .errors import MachineError
from .index import index_environment
from .process import read_log, run_logged
from .text import one_line
from .version import Version

WHEEL = "onnxruntime-directml"
_TIME_LIMIT = 3600


class NotOnIndex(MachineError):
    """The index answered, and has no such wheel."""


@dataclass(frozen=True)
class Uv:
    home: Path
    scratch: Path
    offline: bool

    def newest(self, requirement: str, python: int) -> Version | None:
        """The newest wheel for Python 3.`python` that meets `requirement`, such as "==1.16.*"."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            wanted = Path(folder, "wanted.txt")
            wanted.write_text(WHEEL + requirement)
            try:
                output = self.run("pip", "compile", "--no-header", *_for_windows(python), wanted)
            except NotOnIndex:
                return None
        match = re.search(rf"^{WHEEL}==(\S+)", output, re.MULTILINE)
        return Version.find(match[1]) if match else None

    def unpack(self, requirements: Sequence[str], python: int, folder: Path) -> None:
        """Installs Windows wheels into a plain folder. Works on any system."""
        self.run("pip", "install", *_for_windows(python), "--target", folder, *requirements)

    def run(self, *arguments: str | Path) -> str:
        environment = {
            **os.environ,
            **index_environment(),
            "UV_CACHE_DIR": str(self.home / "uv"),
            "UV_PYTHON_INSTALL_DIR": str(self.home / "python"),
        }
        offline = ["--offline"] if self.offline else []
        with tempfile.TemporaryDirectory(dir=self.scratch, ignore_cleanup_errors=True) as folder:
            log = Path(folder, "uv.log")
            command = [find_uv_bin(), *arguments, "--color", "never", *offline]
            code = run_logged(command, log, _TIME_LIMIT, environment)
            output = read_log(log)
        if code == 0:
            return output
        advice = (
            "Run the same command once without --offline to fill the cache."
            if self.offline
            else "Check the network, and the package index that pip or uv is set to use."
        )
        kind = NotOnIndex if "No solution found" in output else MachineError
        raise kind(f"uv could not get {WHEEL}: {one_line(output) or 'it timed out'}\n{advice}")


def _for_windows(python: int) -> list[str]:
    return [
        *("--no-deps", "--only-binary", ":all:", "--python", sys.executable),
        *("--python-platform", "x86_64-pc-windows-msvc", "--python-version", f"3.{python}"),
    ]
