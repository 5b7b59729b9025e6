"""Keeps user names, home paths, machine names and feeds out of reports."""

import getpass
import os
import platform
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

_SLASH = r"[\\/]+"
_START = r"(?<![\w>])(?:\\\\\?\\)?"
_GENERIC_RULES = (
    (r"\b[a-z][a-z+]*://[^\s'\"]*[^\s'\".,;)]", "<url>"),
    (
        rf"{_START}(?:[a-z]:)?{_SLASH}(?:Users|home){_SLASH}(?:[^\\/'\"]+(?=[\\/])|[^\s\\/]+)",
        "<home>",
    ),
    (r"(?<![^\s(\"])\\\\[\w.-]+(?=\\)", "<machine>"),
)


def private_here(folders: Mapping[str, Path]) -> dict[str, str]:
    """Map this machine's names, the user's names and `folders` to their placeholders."""
    machine = platform.node()
    machines = [machine, machine.partition(".")[0], os.environ.get("USERDOMAIN", "")]
    found = dict.fromkeys(machines, "<machine>")
    found |= {str(path): mark for mark, path in folders.items()}
    with suppress(OSError, KeyError, ImportError):
        found[getpass.getuser()] = "<user>"
    with suppress(RuntimeError):
        found |= {Path.home().name: "<user>", str(Path.home()): "<home>"}
    return {text: mark for text, mark in found.items() if len(re.findall(r"[^\W\d]", text)) > 1}


class Scrubber:
    def __init__(self, privates: Iterable[Mapping[str, str]]) -> None:
        private = {text: mark for each in privates for text, mark in each.items()}
        folders, words = [], []
        for text in sorted(private, key=len, reverse=True):
            drive, rest = (text[:2], text[2:]) if text[1:2] == ":" else ("", text)
            if len(parts := re.split(_SLASH, rest)) > 1:
                # A host may put a drive before a path, and reverse its slashes.
                path = _SLASH.join(map(re.escape, parts))
                folders.append((rf"{_START}{drive or '(?:[a-z]:)?'}{path}(?![\w-])", private[text]))
            else:
                words.append((rf"(?<![^\W_]){re.escape(text)}(?![^\W_])", private[text]))
        rules = [_GENERIC_RULES[0], *folders, *_GENERIC_RULES[1:], *words]
        self._marks = [mark for _, mark in rules]
        self._pattern = re.compile("|".join(f"({rule})" for rule, _ in rules), re.IGNORECASE)

    def __call__(self, text: str) -> str:
        return self._pattern.sub(lambda match: self._marks[(match.lastindex or 1) - 1], text)


def is_a_path(name: str) -> bool:
    """Tell whether a graph is named after a file, as some converters name it."""
    return bool(re.search(r"[\\/]", name))
