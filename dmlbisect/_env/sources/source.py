"""Define the interface that every source of releases implements."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ..._util import Version

PACKAGE = "microsoft.ai.directml"


class Unavailable(Exception):
    def __init__(self, reason: str, *, passing: bool = False, final: bool = False) -> None:
        super().__init__(reason)
        self.passing = passing  # whether a later attempt may succeed
        self.final = final  # whether every other way of reading the package would fail too


@dataclass(frozen=True)
class Fetched:
    dll: Path
    licence: Path | None = None
    check: str = "none"
    costly: bool = False  # whether a whole package had to be downloaded for it


@dataclass(frozen=True)
class Offer:
    version: Version
    source: str
    key: str | None  # the name in the cache's index, or None for a single file
    fetch: Callable[[Path], Fetched]  # It is given an empty folder to work in.
    published: str | None = None
    listed: bool = True
    fetch_whole: Callable[[Path], Fetched] | None = None  # It is set if `fetch` may use ranges.


class Source(Protocol):
    name: str

    def offers(self) -> list[Offer]:
        """List the source's releases, or raise `Unavailable`."""
