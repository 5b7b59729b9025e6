"""Finds a Visual C++ runtime that onnx and onnxruntime can load: Windows', or the application's."""

import ctypes
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from .._env.sandbox.installed import system_dll
from .._env.sandbox.msvcp import is_new_enough
from .._util import MachineError, files

RENAMED = "renamed-dlls.txt"  # in a kit's Python: the names under which its wheels seek the runtime
PRELOAD = "DMLBISECT_PRELOAD"
# Each process of the kit's Python runs this first.
SITECUSTOMIZE = f"""import ctypes, os
for file in filter(None, os.environ.get("{PRELOAD}", "").split("|")):
    ctypes.CDLL(file)
"""
_PARTS = ("vcruntime140_1.dll", "msvcp140.dll", "msvcp140_1.dll")


def load(python: Path, theirs: Iterable[Path]) -> None:
    """Load it here and in all children. A wheel gets a copy under the name that it seeks."""
    system = [file.parent for file in filter(None, [system_dll(_PARTS[1])])]
    if not (folder := next(filter(_has_runtime, [*system, *theirs]), None)):
        raise MachineError(
            "it needs Microsoft's Visual C++ runtime 14.40 or later, which this computer lacks. "
            "Install it from aka.ms/vs/17/release/vc_redist.x64.exe"
        )
    dlls = [] if folder in system else [folder / name for name in _PARTS]
    for name in (python / RENAMED).read_text().split():
        source = folder / f"{name.rpartition('-')[0]}.dll"
        digest = files.digest(source)
        # A loaded DLL can't be removed, so the copy stays for the next check.
        copy = Path(tempfile.gettempdir(), f"dmlbisect-{digest[:12]}", name)
        if not files.holds(copy, digest):
            files.write(copy, source.read_bytes())
        dlls.append(copy)
    for file in dlls:
        ctypes.CDLL(str(file))
    os.environ[PRELOAD] = "|".join(map(str, dlls))


def _has_runtime(folder: Path) -> bool:
    return all((folder / name).is_file() for name in _PARTS) and is_new_enough(folder / _PARTS[1])
