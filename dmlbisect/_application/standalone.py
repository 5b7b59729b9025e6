"""Makes a script that needs none of the tool's modules."""

import re
from pathlib import Path

_IMPORT = re.compile(r"^from (\.+)([\w.]+) import .*\n", re.MULTILINE)


def standalone(file: Path) -> str:
    """Return the file's source, with each of the tool's modules in place of its first import."""
    return _with_imports(file.read_text("utf-8"), file, set())


def _with_imports(source: str, file: Path, pasted: set[Path]) -> str:
    def module(match: re.Match[str]) -> str:
        other = file.parents[len(match[1]) - 1] / f"{match[2].replace('.', '/')}.py"
        if other in pasted:
            return ""
        pasted.add(other)
        code = other.read_text("utf-8").split('"""', 2)[2]
        code = code.replace("from __future__ import annotations\n", "")
        return f"\n{_with_imports(code, other, pasted).strip()}\n\n"

    return _IMPORT.sub(module, source)
