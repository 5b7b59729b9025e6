"""Choose the host for this machine."""

import platform
import re
import sys
import sysconfig
from pathlib import Path

from ..._util import MachineError, Progress
from ..providers import DIRECTML, Provider
from .host import Host
from .native import NativeHost


def host_folder(cache_home: Path) -> Path:
    return cache_home / "host"


def uses_wine() -> bool:
    """Tell whether DirectML runs through Wine on this system."""
    return sys.platform == "linux"


def local_path(text: str) -> Path:
    """Return the file that a process on this machine's host means by `text`."""
    inside = re.fullmatch(r"(?:\\\\\?\\)?[Hh]:(\\.*)", text) if uses_wine() else None
    return Path(inside[1].replace("\\", "/") if inside else text)


def host_for_this_machine(
    cache_home: Path, offline: bool, progress: Progress, provider: Provider = DIRECTML
) -> Host:
    if provider is not DIRECTML:
        return NativeHost()
    system, processor = sys.platform, platform.machine()
    if system == "win32":  # From Python 3.12, `platform` gives the processor under an emulation.
        processor = sysconfig.get_platform().removeprefix("win-")
        processor = platform.machine() if processor == "win32" else processor
    if processor.lower() in ("amd64", "x86_64"):
        if system == "win32":
            return NativeHost()
        if system == "linux":
            from .wine.host import WineHost

            return WineHost(host_folder(cache_home), offline, progress)
    raise MachineError(
        f"onnxruntime-directml needs Windows on x64, and this is {system} on {processor}.\n"
        "Run dmlbisect with an x64 Python on the Windows machine that shows the fault, or on "
        "x86-64 Linux."
    )
