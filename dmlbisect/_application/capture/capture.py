"""Runs the user's program with the recorder in it, and says what was recorded."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..._env.places import Places
from ..._env.workspace import Workspace, file_errors_explained, open_workspace
from ..._util import InputError, Progress, counted, files
from ..._util.paths import usable
from ..._util.text import command_line, flag_words, size
from ..command import PYTHON, spelled_for
from ..session_file import SessionFile
from .collect import ENVIRONMENT, EXIT, LOCK, RECORDINGS, Collected, collect
from .cures import CURES, cures_text
from .launch import Launch, Recorders
from .native.application import find_application, has_native_runtime, why_no_session
from .python import PythonCall, python_call, python_launch
from .store import LIMIT
from .thinning import thinned_out
from .writer import CALLS

DEFAULT_FOLDER = "dmlbisect-capture"
_EXAMPLE = "dmlbisect capture -- your_script.py ARGUMENTS"
_NEEDS_ELEVATION = 740


@dataclass(frozen=True)
class UserProgram:
    """The words that start the user's program, and what they were found to be."""

    words: Sequence[str]
    start: PythonCall | Path
    folder: Path | None  # the application's, if native calls are recorded
    places: Places
    limit: int  # in bytes

    @property
    def python(self) -> Path | None:
        """Return the Python that the words name, unless its onnxruntime is a native one."""
        return self.start.python if isinstance(self.start, PythonCall) and not self.folder else None

    @classmethod
    def of(cls, words: Sequence[str], places: Places, gigabytes: float) -> "UserProgram":
        if not 0 < gigabytes < 1e9:
            raise InputError(
                f"--max-size {gigabytes:g} is out of range.\nGive a number of GB above 0."
            )
        if not (words and words[0]):
            raise InputError(f"There is no program to run.\nName it, as in: {_EXAMPLE}")
        return cls(words, *_start_of(words, places.app_dir), places, int(gigabytes * 1e9))


@dataclass(frozen=True)
class Captured:
    exit_code: int  # as this system passes it on
    found: Collected
    why_nothing: str  # if no model was recorded


def capture(program: UserProgram, out: Path | None, progress: Progress) -> int:
    """Return the program's exit code."""
    with capture_folder(out, program.folder) as folder:
        captured = record(program, folder, {}, progress)
    if captured.found.models:
        sum_up(captured.found.models, folder, progress)
        progress.say(f"Next: {command_on(folder, 'fix', program.places)}")
    else:
        progress.say(captured.why_nothing)
    return captured.exit_code


def record(
    program: UserProgram, folder: Path, cures: Mapping[str, Mapping[str, str]], progress: Progress
) -> Captured:
    """Run the program once. cures.py describes the `cures`, whose files are this system's paths."""
    with open_workspace(program.places, progress) as space:
        recordings = folder.resolve() / RECORDINGS
        launch = _launch_of(space, program, recorders := Recorders.set_up(space, recordings))
        files.write(recordings / LIMIT, b"%d" % program.limit)
        files.keep_out_of_git(folder)
        if cures:
            files.write(recordings / CURES, cures_text(cures, lambda f: launch.host.path(Path(f))))
        with files.locked(recordings / LOCK, str(folder), progress):
            files.write(recordings / ENVIRONMENT, launch.environment.encode())
            with thinned_out(recordings):
                code = launch.run(recorders)
            why = _why_nothing(program, recorders)
            try:
                if not (recordings / EXIT).exists():
                    (recordings / EXIT).write_text(str(code))
                found = collect(folder)
            except OSError as error:
                why = f"The recording in {recordings} could not be finished: {error}."
                return Captured(code, Collected({}, [], code), why)
        files.remove(recordings)
    for note in found.notes:
        progress.say(note)
    return Captured(code, found, "Nothing was recorded." if found.notes else why)


@contextmanager
def capture_folder(out: Path | None, application: Path | None) -> Iterator[Path]:
    """Give a new folder, and leave nothing of ours in it if nothing was recorded."""
    folder = _new_folder(out, application)
    try:
        yield folder
    finally:
        # The program may have written files of its own there, or have left a recording unfinished.
        if folder.is_dir() and os.listdir(folder) in ([], [".gitignore"]):
            files.remove(folder / ".gitignore" if out else folder)


def _new_folder(out: Path | None, application: Path | None) -> Path:
    """Choose the folder of the capture, which by default lies outside the application's."""
    if out is None:
        first = DEFAULT_FOLDER
        if application and Path.cwd().resolve().is_relative_to(application):
            first = str(application.parent / DEFAULT_FOLDER)
        names = (f"{first}-{n}" if n > 1 else first for n in itertools.count(1))
        for name in names:
            with file_errors_explained(), suppress(FileExistsError):
                os.mkdir(name)  # This keeps another capture from choosing the same.
                return Path(name)
    assert out
    if os.path.lexists(out) and not (os.path.isdir(out) and not os.listdir(out)):
        raise InputError(f"--out {out} is not empty.\nName a new or empty folder.")
    return usable(out, room=120)


def sum_up(models: Mapping[Path, SessionFile], folder: Path, progress: Progress) -> None:
    sessions, used = counted(len(models), "session"), size(files.disk_use(folder))
    progress.say(f"\nRecorded {sessions} in {folder} ({used}):")
    for model, about in models.items():
        options, recorded = f", with {about.options}" if about.options else "", about.recorded
        runs = counted(recorded.runs, "run") if recorded else counted(len(about.inputs), "feed")
        progress.say(f"  {model.relative_to(folder)}: {runs}{options}")
        if recorded and recorded.failure:
            what = "raised an error" if recorded.error else "crashed"
            progress.say(f"    The program {what} {recorded.where}.")
        for note in about.notes:
            progress.say(f"    {note}")
    progress.say("That folder holds your models and real inputs, so it is as private as they are.")


def command_on(folder: Path, name: str, places: Places) -> str:
    path = os.path.join(".", folder) if str(folder).startswith("-") else str(folder)
    return command_line(["dmlbisect", name, path, *flag_words([("--cache", places.cache)])])


def _start_of(words: Sequence[str], folder: Path | None) -> tuple[PythonCall | Path, Path | None]:
    is_inside = (
        folder
        and not PYTHON.fullmatch(words[0])
        and any((folder / f"{words[0]}{end}").is_file() for end in ("", ".exe"))
    )
    is_bare = is_inside and not (os.path.exists(words[0]) or words[0].lower().endswith(".py"))
    if not is_bare and (call := python_call(words)):
        return call, folder.resolve() if folder and has_native_runtime(folder) else None
    return find_application(words[0], folder)


def _launch_of(space: Workspace, program: UserProgram, recorders: Recorders) -> Launch:
    if isinstance(program.start, Path):
        space.prepare_host()
        arguments = [spelled_for(space.host, word) for word in program.words[1:]]
        launch = Launch(space.host, program.start, arguments, str(program.folder or ""))
        return launch.through_launcher(space)
    launch = python_launch(space, program.start, recorders)
    if not program.folder:
        return launch
    return replace(launch.with_native_recorder(space), environment=str(program.folder))


def _why_nothing(program: UserProgram, recorders: Recorders) -> str:
    if (refused := recorders.recordings / "refused").is_file():
        code = int(refused.read_text() or 0)
        advice = "Run this as an administrator." if code == _NEEDS_ELEVATION else "Check the file."
        return f"Windows did not start {program.words[0]}: error {code}. {advice}"
    if isinstance(program.start, Path):
        if not recorders.were_loaded:
            return (
                "Nothing was recorded, since the program did not load the recorder. It has to be "
                "built for x64, and a virus scanner may have stepped in."
            )
        has_runtime = any(recorders.recordings.glob(f"*{CALLS}"))
        return f"Nothing was recorded: {why_no_session(program.folder, has_runtime)}"
    if not recorders.were_loaded:
        return "Nothing was recorded, since that Python did not load the recorder."
    return (
        "Nothing was recorded: the program made no onnxruntime session, or only in a process that "
        "does not inherit PYTHONPATH."
    )
