"""The interface that every host has."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class HostLimit:
    """Something that a host can't do, known by texts in a failed trial's error and log."""

    signs: tuple[str, ...]
    reason: str


@dataclass(frozen=True)
class HostFacts:
    name: str
    build: str  # changes whenever results may
    limits: tuple[HostLimit, ...] = ()
    caveat: str = ""  # what a verdict from this host does not show
    real_adapter: str = ""  # what does the work, if not the adapter that Direct3D names
    rest: float = 0  # seconds to wait after the GPU hung or was reset
    oldest_directml: str = "1.0"  # older DLLs don't load here


class Child(Protocol):
    def wait(self, timeout: float) -> int | None:
        """The exit code, or None if it still runs."""

    def end(self) -> None: ...


class Host(Protocol):
    def missing(self) -> str | None:
        """What `prepare` has yet to install, in words. Raises if it could not do that."""

    def prepare(self) -> HostFacts:
        """Installs what the host needs, once."""

    def own_python(self, minors: range) -> tuple[int, Path] | None:
        """The host's Python 3 among `minors`, or None where uv provides it with a venv."""

    def path(self, path: Path) -> str:
        """`path` as a process on this host spells it."""

    def run(self, program: Path, arguments: Sequence[str], log: Path, timeout: float) -> int | None:
        """Returns the exit code, or None on time-out. No process of it is left running."""

    def spawn(self, program: Path, arguments: Sequence[str], log: Path) -> Child:
        """Starts a process that runs beside others, until the caller ends it."""

    def close(self) -> None: ...
