"""The cures that a recorder gives to a program. The recorder for Python gets a copy of this.

They are in an INI file, which Windows reads for the native recorder. Each section has the key of a
model, with its cured file, its level and its session entries. One more is for the whole program.
"""

from __future__ import annotations

import configparser
from collections.abc import Callable, Mapping
from pathlib import Path

CURES = "cures.ini"
PROGRAM, LOCK, KEEP_NEWEST = "program", "lock", "keep_newest"
FILE, LEVEL = "file", "level"  # Any other name is that of a session entry, and has a dot.
LEVEL_NAMES = {
    0: "ORT_DISABLE_ALL",
    1: "ORT_ENABLE_BASIC",
    2: "ORT_ENABLE_EXTENDED",
    3: "ORT_ENABLE_LAYOUT",
}


def read_cures(folder: Path) -> dict[str, dict[str, str]]:
    parser = configparser.RawConfigParser(delimiters="=")
    vars(parser)["optionxform"] = str
    parser.read(folder / CURES, "utf-16")
    return {name: dict(parser[name]) for name in parser.sections()}


def cures_text(cures: Mapping[str, Mapping[str, str]], spell: Callable[[str], str]) -> bytes:
    """`spell` gives a path as the program's system does."""
    lines = []
    for section, cure in cures.items():
        lines.append(f"[{section}]")
        lines += [f"{name}={spell(text) if name == FILE else text}" for name, text in cure.items()]
    return "\r\n".join(lines).encode("utf-16")
