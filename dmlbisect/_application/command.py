"""Reads --command: what it starts, and which Python or folder holds its DirectML.dll."""

import os
import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from .._env.host.host import Host
from .._env.host.native import NativeHost
from .._env.places import Places
from .._env.sandbox.installed import Installed, find_installed, find_with_dlls
from .._util import InputError

_WORD = re.compile(r"""(?:"[^"]*"|(?<!\S)'[^']*'|[^\s"])+""")
PYTHON = re.compile(r"(python[\d.]*w?|py)(\.exe)?", re.IGNORECASE)
_PROGRAMS = (".exe", ".com", ".bat", ".cmd")


@dataclass(frozen=True)
class Command:
    program: Path | None  # None for a script that is to run on a sandbox's Python
    arguments: list[str]
    packages: list[Path]  # the packages of the command's Python that hold a DirectML.dll
    folder: Path | None  # the application's folder, if the command starts an application
    installed: Installed | None

    @property
    def files(self) -> list[Path]:
        """Return the existing files that the command line names."""
        return [path for path in map(_file, [str(self.program), *self.arguments]) if path]


def words_of(text: str, flag: str) -> list[str]:
    """Parse a command without a shell. Quotes group words, and a backslash escapes nothing."""
    if text.count('"') % 2 or not text.strip():
        raise InputError(f"{flag} {text!r} is empty or has an unclosed quote.\nCorrect it.")
    return [text] if _file(text) else [*map(_unquoted, _WORD.findall(text))]


def read_command(text: str, places: Places, scratch: Path) -> Command:
    first, *rest = words_of(text, "--command")
    if first.lower().endswith(".py"):
        first, rest = "python", [first, *rest]
    if not PYTHON.fullmatch(Path(first).name):
        return _application(first, rest, places, scratch)
    if rest and rest[0].lower().endswith(".py") and not _file(rest[0]):
        raise InputError(f"--command: there is no script {rest[0]}.\nGive its path.")
    python = places.python or (Path(first) if Path(first).name != first else None)
    if places.app_dir:
        own = find_installed(None, places.app_dir, scratch)
        python = own.python if own else None
    if not (found := find_with_dlls(python, scratch)):
        if python or places.app_dir:
            raise InputError(
                f"No Python package in {python or places.app_dir} holds a DirectML.dll.\n"
                "Name the Python that has onnxruntime-directml or torch-directml with --python."
            )
        return Command(None, rest, [], None, None)
    python, dlls = found
    packages = [dll.parents[dll.parent.name == "capi"] for dll in dlls]
    installed = Installed(str(python), None, False, dlls[0], (), python=python)
    if len(dlls) == 1 and packages[0].name == "onnxruntime":
        installed = find_installed(python, None, scratch) or installed
    first_of_each_name = {package.name: package for package in reversed(packages)}
    return Command(python, rest, list(first_of_each_name.values()), None, installed)


def spelled_for(host: Host, word: str) -> str:
    """Spell an argument that is an absolute path as the host does."""
    path = Path(word)
    whole = path.is_absolute() and len(path.parts) > 2 and os.path.exists(path.parent)
    return host.path(path) if whole and not isinstance(host, NativeHost) else word


def _application(name: str, arguments: list[str], places: Places, scratch: Path) -> Command:
    places_to_look = [Path(name), *([places.app_dir / name] if places.app_dir else [])]
    names = [f"{path}{end}" for path in places_to_look for end in ("", ".exe")]
    local = next(filter(None, map(_file, names)), None)
    program = local or _file(shutil.which(name) or "")
    if not program or program.suffix.lower() not in _PROGRAMS:
        raise InputError(
            f"--command: {name} is {'no Windows program' if program else 'not found'}.\n"
            "Give a Python script, or the path of an .exe or a .bat."
        )
    if places.python:  # a tool of that environment, such as pytest
        theirs = read_command("python", places, scratch)
        return replace(theirs, program=program, arguments=arguments)
    if not (folder := places.app_dir or (local and local.parent)):
        raise InputError(
            f"--command: {name} was found on PATH, so the folder for its DirectML.dll is unknown.\n"
            "Name the application's folder with --dir, or its Python with --python."
        )
    try:
        installed = find_installed(None, folder, scratch)
    except InputError:
        if not folder.is_dir():
            raise
        installed = Installed(str(folder), None, False, folder / "DirectML.dll", ())
    return Command(program, arguments, [], folder.resolve(), installed)


def _unquoted(word: str) -> str:
    return word[1:-1] if word[0] == word[-1] == "'" else word.replace('"', "")


def _file(name: str) -> Path | None:
    try:
        return Path(name).parent.resolve() / Path(name).name if Path(name).is_file() else None
    except (OSError, ValueError):  # the word is not a valid path
        return None
