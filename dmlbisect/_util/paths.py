"""Handle paths that exceed Windows' default length limit."""

import ntpath
import sys
from pathlib import Path

_LONGEST = 240
_EXTENDED = "\\\\?\\"


def extended(path: str, room: int = 0) -> str:
    """Prefix an absolute Windows path if `room` more characters would make it too long."""
    if len(path) + room <= _LONGEST or path.startswith(_EXTENDED):
        return path
    path = ntpath.normpath(path)
    return _EXTENDED + (f"UNC{path[1:]}" if path.startswith("\\\\") else path)


def usable(path: Path, room: int = 0) -> Path:
    """Return `path`, in its extended form if it is too long for Windows."""
    if sys.platform != "win32":
        return path
    whole = ntpath.abspath(path)
    return path if (long := extended(whole, room)) == whole else Path(long)
