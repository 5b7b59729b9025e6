"""Finds a native program and its folder, and says why one can't be recorded."""

import mmap
import os
import shutil
from contextlib import suppress
from pathlib import Path

from ...._env.pe import has_export, machine_of
from ...._env.sandbox.application import runtimes_in
from ...._util import InputError

_PROGRAMS = (".exe", ".com", ".bat", ".cmd")
_BY_HAND = "Else dump its inputs as raw .bin files for --inputs, or test it whole with --command."
_WINML = "Microsoft.AI.MachineLearning.dll"


def has_native_runtime(folder: Path) -> bool:
    """Tell whether a Python program may call an onnxruntime other than its own package's."""
    found = (each for each in runtimes_in(folder) if each.parent.name != "capi")
    return any(machine_of(each) == "x64" for each in found)


def find_application(name: str, folder: Path | None) -> tuple[Path, Path | None]:
    """Return the program, and its folder if that is known."""
    if folder and not folder.is_dir():
        raise InputError(f"--dir {folder} is no folder.\nName the one that holds the application.")
    places = [name, *([os.path.join(folder, name)] if folder else [])]
    local = next(filter(os.path.isfile, (p + end for p in places for end in ("", ".exe"))), None)
    found = local or shutil.which(f"{name}.exe") or shutil.which(name)
    if not found or Path(found).suffix.lower() not in _PROGRAMS:
        raise InputError(
            f"{name} is {'no Windows program' if found else 'not found'}.\n"
            "Give a Python script, a console script, or the path of an .exe or a .bat."
        )
    program = Path(found).parent.resolve() / Path(found).name
    if not (folder or local):
        return program, None
    _require_recordable(folder := (folder or program.parent).resolve(), program)
    return program, folder


def why_no_session(folder: Path | None, has_loaded_runtime: bool) -> str:
    if folder and (folder / _WINML).is_file():
        return (
            "the program uses WinML, which makes its sessions past onnxruntime's C API. Dump its "
            "inputs as raw .bin files for --inputs, or test it whole with --command."
        )
    if has_loaded_runtime:
        return "the program loaded onnxruntime, and made no session."
    return (
        "no x64 process of the program loaded a DLL with onnxruntime's C API. It may have handed "
        "over to an instance that was already running, or be started by Windows or by a 32-bit "
        "program. If it is a packed Python program, capture its script."
    )


def _require_recordable(folder: Path, program: Path) -> None:
    every = [each for each in runtimes_in(folder) if has_export(each, "OrtGetApiBase")]
    if every and not any(machine_of(each) == "x64" for each in every):
        raise InputError(
            f"{every[0]} is built for {machine_of(every[0])}, and only x64 is recorded.\n"
            f"Take an x64 build of the application. {_BY_HAND}"
        )
    binaries = [] if every else [program, *folder.glob("*.dll")]
    if linked := next(filter(_links_onnxruntime, binaries), None):
        raise InputError(
            f"{linked.name} links onnxruntime statically, so its calls can't be recorded.\n"
            "Build it against onnxruntime.dll, as Rust's ort does with the feature load-dynamic. "
            + _BY_HAND
        )


def _links_onnxruntime(file: Path) -> bool:
    """A program that packs or loads the DLL names its entry point. One that links it does not."""
    with (
        suppress(OSError, ValueError),
        file.open("rb") as opened,
        mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        has_code = data.find(b"CPUExecutionProvider") >= 0 and data.find(b"onnxruntime") >= 0
        return has_code and data.find(b"OrtGetApiBase") < 0
    return False
