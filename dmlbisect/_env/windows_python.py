"""Installs a Python for Windows from conda-forge, on any system."""

import sys
from pathlib import Path

from .._util import MachineError, Progress, files
from .._util.process import read_log, run_logged
from .._util.text import one_line
from .uv import Uv

PYTHONS = (11, 10)  # Together they fit every wheel, and both take NumPy 1, which Wine needs.
_RATTLER = "py-rattler==0.30.*"  # Its API changes between minor releases.


def minor_among(minors: range) -> int:
    return next((minor for minor in PYTHONS if minor in minors), PYTHONS[0])


def install_python(minor: int, target: Path, tools: Path, progress: Progress) -> None:
    """Install Python 3.`minor` with its packages' licences. The installer goes into `tools`."""
    library = files.build_once(tools, _fetch_rattler, progress) / "site"
    script, log = Path(__file__).with_name("fetch_python.py"), tools / "python.log"
    if run_logged([sys.executable, "-I", script, library, f"3.{minor}", target], log, 3600) != 0:
        raise MachineError(
            f"Windows Python 3.{minor} could not be fetched from conda-forge: "
            f"{one_line(read_log(log)[-1500:], 900)}\n"
            "Check the network and the disk, and run this again; finished steps are kept."
        )


def _fetch_rattler(target: Path) -> None:
    options = ("--only-binary", ":all:", "--python", sys.executable, "--target", target / "site")
    what = "py-rattler, which installs a Windows Python"
    Uv(target, target, offline=False).run("pip", "install", *options, _RATTLER, what=what)
