"""Finds onnxruntime in an application's folder, whatever it is called and wherever it lies."""

import os
from pathlib import Path

from ..._util import Version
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


def language_of(library: Path) -> str | None:
    """Tell it by the package that brought onnxruntime. A bare DLL may serve any language."""
    if (library.parent / "onnxruntime_binding.node").is_file():
        return "JavaScript"
    places = (folder / "Microsoft.ML.OnnxRuntime.dll" for folder in library.parents[:4])
    return "C#" if any(map(Path.is_file, places)) else None


def looks_beside_itself(library: Path, release: Version | None) -> bool:
    """Up to 1.20, onnxruntime leaves it to Windows, which looks beside the exe and in System32."""
    is_old = release and release.numbers[:2] <= (1, 20)
    return not is_old or library.suffix == ".pyd" or language_of(library) == "JavaScript"
