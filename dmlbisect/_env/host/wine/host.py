"""Run the worker through Wine, on Linux."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from ...._util import MachineError, Progress, files
from ...._util.process import run_attached
from ...terms import WINE_TERMS
from ...windows_python import minor_among
from ..host import HostFacts, HostLimit
from . import tools
from .container import WINE_LIB
from .session import WineProcess, WineSession, attached, windows_path
from .setup import Installer

_LIMITS = (
    HostLimit(("80004005", "Failed to compile shader"), "vkd3d can't compile one of the shaders"),
    HostLimit(("80004001", "Failed to compile shader"), "vkd3d lacks an instruction of a shader"),
    HostLimit(("wine: Call from", "unimplemented function"), "Wine lacks a required function"),
)
# Variables that start like this would mislead Wine, or a Windows Python.
_ABOUT_LINUX = ("LD_", "PYTHONHOME", "TEMP", "TMP", "VIRTUAL_ENV", "VK_", "WAYLAND", "WINE", "XDG_")
_PARTS = (
    f"{WINE_LIB}/x86_64-unix/ntdll.so",
    "/usr/lib/x86_64-linux-gnu/libvkd3d.so.1",
    "/usr/lib/x86_64-linux-gnu/libvulkan_lvp.so",
    f"{WINE_LIB}/x86_64-unix/d3d12.dll.so",
)


class WineHost:
    def __init__(self, folder: Path, offline: bool, progress: Progress) -> None:
        shared = os.environ.get("DMLBISECT_WINE")
        self.setup = Installer(Path(shared).resolve() if shared else folder, progress)
        self._offline = offline
        self._progress = progress
        self._session: WineSession | None = None

    def missing(self) -> str | None:
        missing = self.setup.missing()
        if missing and self._offline:
            raise MachineError(
                "The Wine host is not set up yet, and --offline was given.\n"
                "Run the same command once without --offline."
            )
        if "bubblewrap" not in (missing or ""):
            tools.check_namespaces()
        return missing

    def prepare(self) -> HostFacts:
        if missing := self.missing():
            self._progress.say(f"DirectML needs Wine on Linux. This installs, once, {missing}.")
            self._progress.say(WINE_TERMS)
            self.setup.install()
        self.setup.compile_own_parts()
        parts = [self.setup.root / part.lstrip("/") for part in _PARTS]
        build = files.text_digest(*(files.digest(part) for part in parts if part.is_file()))
        return HostFacts(
            name="wine",
            build=f"Wine host {build[:12]}",
            limits=_LIMITS,
            caveat="This ran through Wine on a software device, which shows faults in DirectML's "
            "own logic and is blind to faults of a GPU driver.",
            real_adapter="Mesa lavapipe (software, through Wine)",
            oldest_directml="1.8.0",  # Older DLLs call a Cabinet.dll function that Wine lacks.
        )

    def warm_up(self) -> None:
        self.setup.compile_own_parts()
        self._running()

    def _running(self) -> WineSession:
        self._session = self._session or WineSession(self.setup.folder, self.setup.root)
        return self._session

    def own_python(self, minors: range) -> tuple[int, Path]:
        minor = minor_among(minors)
        return minor, self.setup.python(minor)

    def path(self, path: Path) -> str:
        return windows_path(path)

    def spawn(self, program: Path, arguments: Sequence[str], log: Path) -> WineProcess:
        return self._running().start(program, arguments, log)

    def call(
        self,
        program: Path,
        arguments: Sequence[str],
        variables: Mapping[str, str],
        python_paths: Sequence[Path],
        folder: Path,
    ) -> int:
        theirs = {k: v for k, v in os.environ.items() if not k.startswith(_ABOUT_LINUX)}
        paths = ";".join(map(self.path, python_paths))
        command = attached(self.setup.folder, self.setup.root, program, arguments, folder)
        return run_attached(command, {**theirs, **variables, "PYTHONPATH": paths})

    def close(self) -> None:
        if self._session:
            self._session.end()
            self._session = None
