"""Finds a Visual C++ library that is too old for onnxruntime to be imported."""

from contextlib import suppress
from pathlib import Path

from ..._util import Version
from ..pe import UnusableDll, dll_version
from .installed import system_dll

_NAME = "msvcp140.dll"
_OLDEST = Version.parse("14.40")  # Newer builds lock a mutex in a way that crashes before this.
FIRST_THAT_MINDS = Version.parse("1.18.1")


def home_of(venv: Path) -> Path | None:
    """Return the folder of the Python that a venv was made from."""
    with suppress(OSError):
        for line in (venv / "pyvenv.cfg").read_text("utf-8").splitlines():
            if line.startswith("home"):
                return Path(line.partition("=")[2].strip())
    return None


def old_library_of(venv: Path) -> str | None:
    """Name the old copy that the venv's Python brings, as conda's does. It hides Windows' own."""
    home = home_of(venv)
    return _described(home / _NAME) if home else None


def old_system_library() -> str | None:
    return _described(file) if (file := system_dll(_NAME)) else None


def is_new_enough(file: Path) -> bool:
    with suppress(OSError, UnusableDll):
        return dll_version(file, file.stem) >= _OLDEST
    return False


def advice_on_import(venv: Path) -> str:
    """Say what to do if onnxruntime can't be imported in `venv`."""
    if old := old_library_of(venv):
        return f"Its Python loads {old}. Update that, as with `conda update vs2015_runtime`."
    install = "Install the newest x64 Visual C++ Redistributable"
    if old := old_system_library():
        return f"Windows has {old}. {install}."
    return f"{install} if a DLL failed to load. Otherwise run `dmlbisect cache clear`."


def _described(file: Path) -> str | None:
    with suppress(OSError, UnusableDll):
        if (version := dll_version(file, file.stem)) < _OLDEST:
            return f"{file} in version {version}, and onnxruntime needs 14.40 or later"
    return None
