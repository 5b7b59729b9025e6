"""Starts a copy of an application, with the recorder in the place of its onnxruntime DLL."""

import json
import mmap
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ...._env.pe import has_export, imports_of, machine_of
from ...._env.sandbox.application import runtimes_in
from ...._env.sandbox.installed import system_dll
from ...._env.sandbox.theirs import PrivateCopy
from ...._env.workspace import Workspace
from ...._util import InputError, files, listed_briefly
from ...command import spelled_for
from ..launch import Launch, Recorders
from .build import put_recorder
from .journal import COPY

WRITTEN = ".written"
_PROGRAMS = (".exe", ".com", ".bat", ".cmd")
_USUAL_NAME = "onnxruntime.dll"
_BY_HAND = "Else dump its inputs as raw .bin files for --inputs, or test it whole with --command."


@dataclass(frozen=True)
class Application:
    folder: Path
    libraries: dict[Path, Path]  # the onnxruntime that is loaded, by the place where it is sought


def under_python(folder: Path) -> Application | None:
    """Return the native libraries that a Python program may call, but for onnxruntime's own."""
    found = [each for each in runtimes_in(folder) if each.parent.name != "capi"]
    usable = {each.resolve(): each.resolve() for each in found if machine_of(each) == "x64"}
    return Application(folder.resolve(), usable) if usable else None


def find_application(name: str, folder: Path | None) -> tuple[Path, Application]:
    """Find the program and its onnxruntime, or say why it can't be recorded."""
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
        raise InputError(
            f"{name} was found on PATH, so the folder that holds its onnxruntime is unknown.\n"
            "Name the application's folder with --dir."
        )
    folder = (folder or program.parent).resolve()
    return program, Application(folder, _libraries(folder, program))


def _libraries(folder: Path, program: Path) -> dict[Path, Path]:
    every = [each for each in runtimes_in(folder) if has_export(each, "OrtGetApiBase")]
    if usable := [each for each in every if machine_of(each) == "x64"]:
        return {library: library for library in usable}
    if every:
        raise InputError(
            f"{every[0]} is built for {machine_of(every[0])}, and only x64 is recorded.\n"
            f"Take an x64 build of the application. {_BY_HAND}"
        )
    system, is_inside = system_dll(_USUAL_NAME), program.is_relative_to(folder)
    if system and is_inside and _USUAL_NAME in imports_of(program):
        return {program.with_name(_USUAL_NAME): system}
    if linked := next(filter(_holds_onnxruntime, [program, *folder.glob("*.dll")]), None):
        raise InputError(
            f"{linked.name} links onnxruntime statically, so its calls can't be recorded.\n"
            "Build it against onnxruntime.dll, as Rust's ort does with the feature load-dynamic. "
            + _BY_HAND
        )
    raise InputError(
        f"No DLL under {folder} has onnxruntime's C API.\n"
        f"Name the folder that holds it with --dir. {_BY_HAND}"
    )


def _holds_onnxruntime(file: Path) -> bool:
    with (
        suppress(OSError, ValueError),
        file.open("rb") as opened,
        mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        return data.find(b"CPUExecutionProvider") >= 0 and data.find(b"onnxruntime") >= 0
    return False


class CopiedApplication:
    def __init__(self, space: Workspace, application: Application, recorders: Recorders) -> None:
        self._space, self._application, self._out = space, application, recorders.recordings.parent
        original = application.folder
        space.prepare_host()
        with space.progress.working("Making a private copy of the application"):
            place, ours = space.scratch / "app" / original.name, [space.cache.home, self._out]
            self._copy = PrivateCopy.of(original, place, ours, application=False)
        for sought, library in application.libraries.items():
            if sought == library:
                library = self._copy.twin_of(sought).with_suffix(".recorded.dll")
                files.rename(self._copy.twin_of(sought), library)
            given = library, recorders.recordings, recorders.limit
            put_recorder(space, self._copy.twin_of(sought), *given)
        places = {"original": str(original), "copy": str(place)}
        files.write(recorders.recordings / COPY, json.dumps(places).encode())
        self._before = self._stamps()

    def moved(self, launch: Launch) -> Launch:
        """Have a program run in the copy. Its arguments are to be `led_into_copy`."""
        twin, here = self._copy.twin_of, Path.cwd().resolve()
        program = twin(launch.program.parent.resolve() / launch.program.name)
        original = str(self._application.folder)
        return replace(launch, program=program, environment=original, folder=twin(here))

    def keep_written(self) -> str:
        """Move what the program wrote in its copy to the capture, and return a note on that."""
        written = [
            file for file, stamp in self._stamps().items() if self._before.get(file) != stamp
        ]
        names = [file.relative_to(self._copy.folder) for file in written]
        for file, name in zip(written, names, strict=True):
            (self._out / WRITTEN / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(file, self._out / WRITTEN / name)
        there = f"What it wrote there is in {self._out / WRITTEN}: {listed_briefly(names)}."
        return f"The program ran in a copy of its folder. {there}" if names else ""

    def _stamps(self) -> dict[Path, tuple[int, int]]:
        found = (Path(top, name) for top, _, names in os.walk(self._copy.folder) for name in names)
        return {file: ((state := file.lstat()).st_size, state.st_mtime_ns) for file in found}

    def led_into_copy(self, word: str) -> str:
        """Have a path name the copy if it lies in the application, and else what it did before."""
        host, original = self._space.host, self._application.folder
        flag, equals, value = word.partition("=") if word.startswith("-") else ("", "", word)
        with suppress(OSError, ValueError):
            path, here = Path(value).resolve(), Path.cwd().resolve()
            is_path = bool(value) and (
                path.exists() or (path.parent.is_dir() and path.parent != here)
            )
            stays = here.is_relative_to(original) == path.is_relative_to(original)
            if is_path and (path.is_relative_to(original) if os.path.isabs(value) else not stays):
                return flag + equals + host.path(self._copy.twin_of(path))
        return flag + equals + spelled_for(host, value)
