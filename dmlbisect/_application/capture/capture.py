"""Runs the user's program with the recorder in it, and says what was recorded."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..._env.places import Places
from ..._env.workspace import open_workspace
from ..._util import InputError, Progress, counted, files
from ..._util.paths import usable
from ..._util.text import command_line, flag_words, size
from ..command import PYTHON
from . import recorder
from .collect import ENVIRONMENT, LOCK, RECORDINGS, Collected, collect
from .launch import Launch, Recorders
from .native.application import Application, CopiedApplication, find_application, under_python
from .python import PythonCall, python_call, python_launch

DEFAULT_FOLDER = "dmlbisect-capture"
_EXAMPLE = "dmlbisect capture -- your_script.py ARGUMENTS"


def capture(
    words: Sequence[str], out: Path | None, gigabytes: float, places: Places, progress: Progress
) -> int:
    """Return the program's exit code."""
    if not 0 < gigabytes < 1e9:
        raise InputError(f"--max-size {gigabytes:g} is out of range.\nGive a number of GB above 0.")
    if not (words and words[0]):
        raise InputError(f"There is no program to run.\nName it, as in: {_EXAMPLE}")
    program, application = _program(words, places.app_dir)
    folder = _new_folder(out, application.folder if application else None)
    with open_workspace(places, progress) as space:
        recordings = folder.resolve() / RECORDINGS
        recorders = Recorders.set_up(space, recordings, int(gigabytes * 1e9))
        copied = CopiedApplication(space, application, recorders) if application else None
        given = words[1:] if isinstance(program, Path) else program.rest
        arguments = [*map(copied.led_into_copy, given)] if copied else given
        if isinstance(program, Path):
            launch = Launch(space.host, program, arguments)
        else:
            launch = python_launch(space, replace(program, rest=arguments), recorders)
        launch = copied.moved(launch) if copied else launch
        files.write(recordings / recorder.LIMIT, b"%d" % recorders.limit)
        files.write(folder / ".gitignore", b"*\n")
        with files.locked(recordings / LOCK, str(folder), progress):
            files.write(recordings / ENVIRONMENT, launch.environment.encode())
            code = launch.run(recorders)
            is_loaded = any(recordings.glob("*.calls")) if copied else recorders.were_loaded
            try:
                found = collect(folder)
                written = copied.keep_written() if copied else ""
            except OSError as error:
                progress.say(f"The recording in {recordings} could not be finished: {error}.")
                return code
        files.remove(recordings)
        for note in filter(None, [written, *found.notes]):
            progress.say(note)
        if found.models:
            _sum_up(found, folder, places, progress)
        else:
            progress.say(_why_nothing(application, is_loaded, bool(found.notes)))
            files.remove(folder / ".gitignore")
            if not (out or written):
                files.remove(folder)
    return code


def _program(
    words: Sequence[str], folder: Path | None
) -> tuple[PythonCall | Path, Application | None]:
    """Return what the words start, and the application whose native calls are recorded."""
    is_inside = (
        folder
        and not PYTHON.fullmatch(words[0])
        and any((folder / f"{words[0]}{end}").is_file() for end in ("", ".exe"))
    )
    is_bare = is_inside and not (os.path.exists(words[0]) or words[0].lower().endswith(".py"))
    if not is_bare and (call := python_call(words)):
        return call, under_python(folder) if folder else None
    return find_application(words[0], folder)


def _new_folder(out: Path | None, application: Path | None) -> Path:
    """Choose the folder of the capture, which by default lies outside the application's."""
    if out is None:
        is_inside = application and Path.cwd().resolve().is_relative_to(application)
        first = (
            str(application.parent / DEFAULT_FOLDER)
            if application and is_inside
            else DEFAULT_FOLDER
        )
        names = (f"{first}-{n}" if n > 1 else first for n in itertools.count(1))
        return Path(next(name for name in names if not os.path.lexists(name)))
    if os.path.lexists(out) and not (os.path.isdir(out) and not os.listdir(out)):
        raise InputError(f"--out {out} is not empty.\nName a new or empty folder.")
    return usable(out, room=120)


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


def _why_nothing(application: Application | None, is_loaded: bool, has_notes: bool) -> str:
    if has_notes:
        return "Nothing was recorded."
    if application:
        if is_loaded:
            return "Nothing was recorded: the program loaded onnxruntime, and made no session."
        return (
            f"Nothing was recorded: the program did not load the copy of "
            f"{next(iter(application.libraries))}. It may load another by its full path, have its "
            "own linked in, or have handed over to an instance that was already running. If it is "
            "a packed Python program, capture its script."
        )
    if not is_loaded:
        return "Nothing was recorded, since that Python did not load the recorder."
    return (
        "Nothing was recorded: the program made no onnxruntime session, or only in a process that "
        "does not inherit PYTHONPATH."
    )
