"""Makes a script that needs none of the tool's modules."""

import re
from pathlib import Path

_IMPORT = re.compile(r"^from \.+_worker\.(\w+) import .*\n", re.MULTILINE)


def standalone(file: Path) -> str:
    """Return the file's source, with each of the worker's modules in place of its import."""

    def pasted(match: re.Match[str]) -> str:
        source = (Path(__file__).parents[1] / "_worker" / f"{match[1]}.py").read_text("utf-8")
        code = source.split('"""', 2)[2].replace("from __future__ import annotations\n", "")
        return f"\n{code.strip()}\n\n"

    return _IMPORT.sub(pasted, file.read_text("utf-8"))
