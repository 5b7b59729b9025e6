"""Run the worker as a plain process, where the wheel is built for this system."""

import os
import platform
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..._util.paths import extended
from ..._util.process import run_attached, start_logged
from .host import Child, HostFacts

_WINDOWS = sys.platform == "win32"


class NativeHost:
    def missing(self) -> None:
        return None

    def prepare(self) -> HostFacts:
        if not _WINDOWS:
            system = platform.system()
            return HostFacts(system.lower(), f"{system} {platform.release()}")
        # Windows stops the machine on the sixth GPU reset within a minute.
        return HostFacts("windows", f"Windows {platform.version()}", rest=15)

    def warm_up(self) -> None:
        """Do nothing, since a process starts at once here."""

    def own_python(self, minors: range) -> tuple[int, Path] | None:
        return None

    def path(self, path: Path) -> str:
        return extended(str(path)) if _WINDOWS else str(path)

    def spawn(self, program: Path, arguments: Sequence[str], log: Path) -> Child:
        return start_logged([program, *arguments], log)

    def call(
        self,
        program: Path,
        arguments: Sequence[str],
        variables: Mapping[str, str],
        python_paths: Sequence[Path],
        folder: Path,
    ) -> int:
        paths = filter(None, [*map(self.path, python_paths), os.environ.get("PYTHONPATH")])
        environment = {**os.environ, **variables, "PYTHONPATH": os.pathsep.join(paths)}
        return run_attached([program, *arguments], environment, folder)

    def close(self) -> None:
        """Do nothing, since no process outlives a trial on this host."""


class KitHost(NativeHost):
    """Runs the worker on the Python that a kit brings, which is the one that runs this."""

    def own_python(self, minors: range) -> tuple[int, Path]:
        return sys.version_info.minor, Path(sys.executable)
