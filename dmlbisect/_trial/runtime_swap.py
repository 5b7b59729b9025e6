"""Puts another release of onnxruntime under the user's own program."""

from pathlib import Path

from .._application.command import Command
from .._env.pe import exports_of
from .._env.sources.source import Unavailable
from .._env.uv import NotOnIndex
from .._env.workspace import Workspace
from .._util import MachineError, Version, files

_FIRST_FOR_NUMPY_2 = Version.parse("1.19")
_CAPI = Path("onnxruntime", "capi")


def runtime_file(space: Workspace, command: Command, release: Version) -> Path:
    """Return the DLL or the extension module that the command is to load, or raise why not."""
    try:
        if command.folder:
            return _library(space, command, release)
        site = _for_their_python(space, command, release) if command.program else None
        site = site or space.sandboxes.get(release).site
    except MachineError as error:
        raise Unavailable(f"could not be downloaded: {str(error).splitlines()[0]}") from None
    return next((site / _CAPI).glob("onnxruntime*.pyd"), site / _CAPI / "missing.pyd")


def _library(space: Workspace, command: Command, release: Version) -> Path:
    installed = command.installed
    if not (installed and (own := installed.library)):
        raise Unavailable("the application has no onnxruntime DLL to replace")
    if installed.onnxruntime and release.numbers[:2] < installed.onnxruntime.numbers[:2]:
        raise Unavailable(f"the application may need the API of its own {own.name}, which is newer")
    if not (library := space.sandboxes.get(release).site / _CAPI / "onnxruntime.dll").is_file():
        raise Unavailable("its wheel has no onnxruntime.dll")
    if not exports_of(own).items() <= exports_of(library).items():
        raise Unavailable(f"it does not export what {own.name} does, by the same numbers")
    return library


def _for_their_python(space: Workspace, command: Command, release: Version) -> Path:
    if not ((installed := command.installed) and installed.site):
        raise Unavailable("the command's Python has no onnxruntime package to replace")
    if release < _FIRST_FOR_NUMPY_2 and any(installed.site.glob("numpy-[2-9]*.dist-info")):
        raise Unavailable("it needs NumPy 1, and your Python has a later one")
    uv, minor = space.uv.at(release), installed.python_minor
    try:
        return files.build_once(
            space.scratch / "runtimes" / str(release),
            lambda folder: uv.unpack([f"{uv.provider.package}=={release}"], minor, folder),
            space.progress,
        )
    except NotOnIndex:
        raise Unavailable(f"it has no wheel for your Python 3.{minor}") from None
