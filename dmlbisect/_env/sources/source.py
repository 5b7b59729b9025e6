"""The interface that every source of releases has."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ..._util.version import Version

PACKAGE = "microsoft.ai.directml"


class Unavailable(Exception):
    """A release can't be had from a source. `passing` means that a later try may work,
    and `final` that no other way of reading the package would.
    """

    def __init__(self, reason: str, *, passing: bool = False, final: bool = False) -> None:
        super().__init__(reason)
        self.passing, self.final = passing, final


@dataclass(frozen=True)
class Fetched:
    dll: Path
    licence: Path | None = None
    check: str = "none"
    costly: bool = False  # whether a whole package had to be downloaded for it


@dataclass(frozen=True)
class Offer:
    """One release, as one source has it."""

    version: Version
    source: str
    key: str | None  # its name in the cache's index; None for a file that is no release
    fetch: Callable[[Path], Fetched]  # is given an empty folder to work in
    published: str | None = None
    listed: bool = True
    fetch_whole: Callable[[Path], Fetched] | None = None  # where `fetch` may read only a part


class Source(Protocol):
    @property
    def name(self) -> str: ...

    def offers(self) -> list[Offer]:
        """Raises `Unavailable` if the source can't be listed."""
