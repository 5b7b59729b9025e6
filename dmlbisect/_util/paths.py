"""Paths that are longer than Windows takes by default."""

import ntpath
import sys
from pathlib import Path

_LONGEST = 240
_EXTENDED = "\\\\?\\"


def extended(path: str, room: int = 0) -> str:
    """An absolute Windows path, spelt so that it still works with `room` more characters."""
    if len(path) + room <= _LONGEST or path.startswith(_EXTENDED):
        return path
    path = ntpath.normpath(path)
    return _EXTENDED + (f"UNC{path[1:]}" if path.startswith("\\\\") else path)


def usable(path: Path, room: int = 0) -> Path:
    """`path` as it was given, unless this is Windows and it is too long for that."""
    if sys.platform != "win32":
        return path
    whole = ntpath.abspath(path)
    return path if (long := extended(whole, room)) == whole else Path(long)
