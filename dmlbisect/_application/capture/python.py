"""Starts a Python program as its user does: a script, a module, `py` or a console script."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from ..._env.host.choice import local_path
from ..._env.host.host import Host
from ..._env.host.native import NativeHost
from ..._env.runtime import newest_runtime
from ..._env.sandbox.installed import environment_of, find_with_dlls, in_folder, python_at, sites_of
from ..._env.workspace import Workspace
from ..._util import InputError
from ..command import PYTHON, spelled_for
from .collect import AS_RECORDED
from .launch import HOOK, Launch, Recorders

_FIRST_LINE = re.compile(rb'#!"?([^\r\n"\0]*python[\d.]*w?(?:\.exe)?)["\s]', re.IGNORECASE)
_LARGEST_LAUNCHER = 2_000_000
_IGNORES_THE_HOOK = re.compile(r"-[a-zA-VYZ]*[IES][a-zA-Z]*")


@dataclass(frozen=True)
class PythonCall:
    python: Path | None  # None if the words name none by its path
    options: Sequence[str]  # Python's own
    rest: Sequence[str]  # the script or -m, and what follows
    starter: Path | None = None  # a program that finds its Python by itself


def python_call(words: Sequence[str]) -> PythonCall | None:
    """Take the words apart, or return None if they start a program that is no Python."""
    first, *rest = words
    if match := PYTHON.fullmatch(Path(first).name):
        named = Path(first) if Path(first).name != first else None
        call = _split(named, rest)
        launcher = shutil.which(first) if match[1].lower() == "py" else None
        return replace(call, python=None, starter=Path(launcher).absolute()) if launcher else call
    program = Path(found).absolute() if (found := shutil.which(first) or _exe(first)) else None
    if program and program.suffix.lower() not in (".py", ".pyw") and _is_console_script(program):
        return PythonCall(_python_of(program), (), rest, program)
    is_windows_program = Path(program or first).suffix.lower() in (".exe", ".com", ".bat", ".cmd")
    is_elsewhere = program and not os.path.exists(first)
    return None if is_windows_program or is_elsewhere else _split(None, words)


def python_launch(space: Workspace, call: PythonCall, recorders: Recorders) -> Launch:
    """Take the Python that is named, or else one that has DirectML, or else a sandbox."""
    named = call.python if call.starter else space.places.python or call.python
    python = python_at(named) if named else None
    if not (python or call.starter) and space.places.app_dir:
        python = own.python if (own := in_folder(space.places.app_dir.absolute(), "")) else None
    if not (python or call.starter) and (theirs := find_with_dlls(None, space.scratch)):
        python = theirs[0]
    if not (program := call.starter or python):
        return _in_sandbox(space, call, recorders)
    host = _host_of(space, program)
    home = environment_of(python, space.scratch) if python else None
    is_embedded = not call.starter and any(program.parent.glob("python*._pth"))
    environment = str(home or (AS_RECORDED if call.starter else ""))
    launch = Launch(host, program, _arguments(host, call, recorders, is_embedded), environment)
    sites = sites_of(python, space.scratch) if python else []
    has_genai = any((site / "onnxruntime_genai").is_dir() for site in sites)
    return launch.with_native_recorder(space) if has_genai else launch


def _split(python: Path | None, words: Sequence[str]) -> PythonCall:
    start = 0
    while words[start:] and words[start].startswith("-") and words[start] not in ("-m", "-c", "-"):
        start += 2 if words[start] in ("-X", "-W") else 1
    if not (rest := words[start:]):
        raise InputError("There is no program to run.\nName a script, or -m and a module.")
    if not (rest[0].startswith("-") or os.path.exists(rest[0])):
        raise InputError(f"There is no script {rest[0]}.\nGive its path, or -m and a module.")
    return PythonCall(python, words[:start], rest)


def _exe(name: str) -> str | None:
    return next(filter(os.path.isfile, (name, f"{name}.exe")), None)


def _is_console_script(program: Path) -> bool:
    """Tell whether pip or uv made the program. On Windows it is a launcher with a zip behind it."""
    if program.stat().st_size > _LARGEST_LAUNCHER:
        return False
    with suppress(BadZipFile), ZipFile(program) as archive:
        return "__main__.py" in archive.namelist()
    return os.access(program, os.X_OK) and bool(_FIRST_LINE.match(program.read_bytes()))


def _python_of(script: Path) -> Path | None:
    named = [local_path(os.fsdecode(path)) for path in _FIRST_LINE.findall(script.read_bytes())]
    beside = [folder / "python.exe" for folder in script.parents[:2]]
    return next(filter(Path.is_file, [*named, *beside]), None)


def _host_of(space: Workspace, program: Path) -> Host:
    if sys.platform == "win32" or program.suffix.lower() != ".exe":
        return NativeHost()
    space.prepare_host()
    return space.host


def _arguments(host: Host, call: PythonCall, recorders: Recorders, is_embedded: bool) -> list[str]:
    is_deaf = is_embedded or any(map(_IGNORES_THE_HOOK.fullmatch, call.options))
    hook = [host.path(recorders.hooks / HOOK)] if is_deaf else []
    return [*call.options, *hook, *(spelled_for(host, word) for word in call.rest)]


def _in_sandbox(space: Workspace, call: PythonCall, recorders: Recorders) -> Launch:
    runtime = newest_runtime(space)
    space.progress.say(
        f"No Python with DirectML was found, so the program runs in a sandbox that has only NumPy "
        f"and onnxruntime {runtime}. Name your own with --python."
    )
    space.prepare_host()
    sandbox, arguments = (
        space.sandboxes.get(runtime),
        _arguments(space.host, call, recorders, False),
    )
    return Launch(space.host, sandbox.python, arguments, packages=[sandbox.site])
