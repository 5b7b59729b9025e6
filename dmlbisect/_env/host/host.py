"""Define the interface that every host implements."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class HostLimit:
    """A failed trial has hit this limit of the host if its error and log hold all `signs`."""

    signs: tuple[str, ...]
    reason: str


@dataclass(frozen=True)
class HostFacts:
    name: str
    build: str  # changes whenever the host's results may change
    limits: tuple[HostLimit, ...] = ()
    caveat: str = ""  # what a verdict from this host does not show
    real_adapter: str = ""  # the device that does the work, if Direct3D names another
    rest: float = 0  # seconds to wait after the GPU hung or was reset
    oldest_directml: str = "1.0"  # older DLLs don't load here


class Child(Protocol):
    def wait(self, timeout: float) -> int | None:
        """Return the exit code, or None if the process is still running after `timeout`."""

    def end(self) -> None: ...


class Host(Protocol):
    def missing(self) -> str | None:
        """Describe what `prepare` has yet to install, and raise if that can't be installed."""

    def prepare(self) -> HostFacts:
        """Install what the host still lacks, and return the facts about the host."""

    def warm_up(self) -> None:
        """Begin what the first process would wait for."""

    def own_python(self, minors: range) -> tuple[int, Path] | None:
        """Return the host's Python 3 among `minors`, or None if uv provides one in a venv."""

    def path(self, path: Path) -> str:
        """Return `path` as a process on this host spells it."""

    def spawn(self, program: Path, arguments: Sequence[str], log: Path) -> Child:
        """Start a process that runs alongside others until the caller ends it."""

    def call(
        self,
        program: Path,
        arguments: Sequence[str],
        variables: Mapping[str, str],
        python_paths: Sequence[Path],
        folder: Path,
    ) -> int:
        """Run the user's program in `folder`, on their terminal and with more variables."""

    def close(self) -> None: ...
