"""Finds onnxruntime in an application's folder, whatever it is called and wherever it lies."""

import os
from pathlib import Path

from ..pe import has_export, imports_of, machine_of

_USUAL_NAME = "onnxruntime.dll"


def runtimes_in(folder: Path) -> list[Path]:
    """Return the DLLs that have onnxruntime's C API: x64 first, and of those the shallowest."""
    found: list[Path] = []
    for parent, inner, names in os.walk(folder):
        inner[:] = [name for name in inner if not name.startswith(".") or name == ".pnpm"]
        dlls = (Path(parent, name) for name in names if name.lower().endswith(".dll"))
        found += filter(_is_runtime, dlls)
    return sorted(found, key=_rank)


def needed_beside(library: Path) -> list[Path]:
    """Return the DLLs in the library's folder that it can't be loaded without, but DirectML."""
    beside = {file.name.lower(): file for file in library.parent.iterdir()}
    found = [library]
    for file in found:
        names = (name for name in imports_of(file) if name in beside and name != "directml.dll")
        found += [beside[name] for name in names if beside[name] not in found]
    return found[1:]


def _is_runtime(file: Path) -> bool:
    return file.is_file() and (
        file.name.lower() == _USUAL_NAME or has_export(file, "OrtGetApiBase")
    )


def _rank(file: Path) -> tuple[bool, bool, int, Path]:
    has_directml = has_export(file, "OrtSessionOptionsAppendExecutionProvider_DML")
    return machine_of(file) not in ("x64", None), not has_directml, len(file.parts), file
