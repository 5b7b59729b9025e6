"""Runs the user's program with the recorder in it, and says what was recorded."""

import itertools
import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..._env.host.host import Host
from ..._env.host.native import NativeHost
from ..._env.places import Places
from ..._env.runtime import newest_runtime
from ..._env.sandbox.installed import environment_of, find_with_dlls, python_at
from ..._env.workspace import Workspace, open_workspace
from ..._trial.command import PYTHON, spelled_for
from ..._trial.standalone import standalone
from ..._util import InputError, Progress, counted, files
from ..._util.paths import usable
from ..._util.text import command_line, flag_words, size
from . import hook, recorder
from .collect import ENVIRONMENT, LOCK, RECORDINGS, Collected, collect

DEFAULT_FOLDER = "dmlbisect-capture"
_EXAMPLE = "dmlbisect capture -- your_script.py ARGUMENTS"


@dataclass(frozen=True)
class _Interpreter:
    host: Host
    program: Path
    packages: Sequence[Path] = ()  # those of a sandbox
    environment: Path | None = None  # the folder that holds the user's own onnxruntime


def capture(
    words: Sequence[str], out: Path | None, gigabytes: float, places: Places, progress: Progress
) -> int:
    """Return the program's exit code."""
    if not 0 < gigabytes < 1e9:
        raise InputError(f"--max-size {gigabytes:g} is out of range.\nGive a number of GB above 0.")
    named, words = _split(words)
    folder = _new_folder(out)
    with open_workspace(places, progress) as space:
        python = _interpreter(space, places.python or named)
        recordings, hooks = folder.absolute() / RECORDINGS, space.scratch / "hook"
        files.write(recordings / recorder.LIMIT, b"%d" % (gigabytes * 1e9))
        files.write(folder / ".gitignore", b"*\n")
        files.write(hooks / "recorder.py", standalone(Path(recorder.__file__)).encode())
        shutil.copyfile(hook.__file__, start := hooks / "sitecustomize.py")
        host, is_embedded = python.host, any(python.program.parent.glob("python*._pth"))
        arguments = [host.path(start)] if is_embedded else []
        arguments += [spelled_for(host, word) for word in words]
        variables = {"DMLBISECT_RECORDING": host.path(recordings)}
        with files.locked(recordings / LOCK, str(folder), progress):
            files.write(recordings / ENVIRONMENT, str(python.environment or "").encode())
            code = host.call(python.program, arguments, variables, [hooks, *python.packages])
            try:
                found = collect(folder)
            except OSError as error:
                progress.say(f"The recording in {recordings} could not be finished: {error}.")
                return code
        files.remove(recordings)
        for note in found.notes:
            progress.say(note)
        if found.models:
            _sum_up(found, folder, places, progress)
        else:
            progress.say(_why_nothing((hooks / "loaded").exists(), bool(found.notes)))
            files.remove(folder / ".gitignore")
            if not out:
                files.remove(folder)
    return code


def _split(words: Sequence[str]) -> tuple[Path | None, list[str]]:
    """Return the Python that the words start with, if they name its path, and the rest."""
    first, *rest = words or [""]
    named = None
    if PYTHON.fullmatch(Path(first).name):
        named, (first, *rest) = Path(first) if Path(first).name != first else None, rest or [""]
    if not first:
        raise InputError(f"There is no program to run.\nName it, as in: {_EXAMPLE}")
    if Path(first).suffix.lower() in (".exe", ".bat", ".cmd", ".dll"):
        raise InputError(
            f"{first} is no Python script, and only Python's sessions can be recorded.\nGive the "
            "script itself. From C# or C++, write the inputs as raw .bin files for --inputs."
        )
    if not (first.startswith("-") or os.path.exists(first)):
        raise InputError(f"There is no script {first}.\nGive its path, or -m and a module.")
    return named, [first, *rest]


def _new_folder(out: Path | None) -> Path:
    if out is None:
        names = (f"{DEFAULT_FOLDER}-{n}" if n > 1 else DEFAULT_FOLDER for n in itertools.count(1))
        return Path(next(name for name in names if not os.path.lexists(name)))
    if os.path.lexists(out) and not (os.path.isdir(out) and not os.listdir(out)):
        raise InputError(f"--out {out} is not empty.\nName a new or empty folder.")
    return usable(out, room=120)


def _interpreter(space: Workspace, named: Path | None) -> _Interpreter:
    """Take the Python that is named, or else one that has DirectML, or else a sandbox."""
    program = named and python_at(named)
    if not program and (theirs := find_with_dlls(None, space.scratch)):
        program = theirs[0]
    if program:
        native = sys.platform == "win32" or program.suffix.lower() != ".exe"
        if not native:
            space.prepare_host()
        environment = environment_of(program, space.scratch)
        return _Interpreter(NativeHost() if native else space.host, program, (), environment)
    runtime = newest_runtime(space)
    space.progress.say(
        f"No Python with DirectML was found, so the program runs in a sandbox that has only NumPy "
        f"and onnxruntime {runtime}. Name your own with --python."
    )
    space.prepare_host()
    sandbox = space.sandboxes.get(runtime)
    return _Interpreter(space.host, sandbox.python, [sandbox.site])


def _sum_up(found: Collected, folder: Path, places: Places, progress: Progress) -> None:
    sessions, used = counted(len(found.models), "session"), size(files.disk_use(folder))
    progress.say(f"\nRecorded {sessions} in {folder} ({used}):")
    for model, about in found.models.items():
        options = f", with {about.options}" if about.options else ""
        progress.say(
            f"  {model.relative_to(folder)}: {counted(len(about.inputs), 'feed')}{options}"
        )
        for note in about.notes:
            progress.say(f"    {note}")
    progress.say("That folder holds your models and real inputs, so it is as private as they are.")
    name = os.path.join(".", folder) if str(folder).startswith("-") else str(folder)
    words = ["dmlbisect", "run", name, *flag_words([("--cache", places.cache)])]
    progress.say(f"Next: {command_line(words)}")


def _why_nothing(loaded: bool, has_notes: bool) -> str:
    if not loaded:
        return (
            "Nothing was recorded, since that Python did not load the recorder. It has to read "
            "PYTHONPATH, so leave out -I, -E and -S."
        )
    if has_notes:
        return "Nothing was recorded."
    return (
        "Nothing was recorded: the program made no onnxruntime session, or only in a process that "
        "does not inherit PYTHONPATH."
    )
