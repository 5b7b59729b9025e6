"""--range LO:HI, of sizes or of releases."""

import re
from dataclasses import dataclass

from .._util.errors import InputError
from .._util.version import Version

_LARGEST_SIZE = 10**9


@dataclass(frozen=True)
class Span:
    low: str
    high: str

    @classmethod
    def parse(cls, text: str, *, sizes: bool) -> "Span":
        span = cls(*(end.strip() for end in text.partition(":")[::2]))
        if sizes:
            numbers = re.fullmatch(r"[0-9]{1,10}:[0-9]{1,10}", str(span))
            if numbers and 0 < int(span.low) < int(span.high) <= _LARGEST_SIZE:
                return span
            advice = f"Give two sizes from 1 to {_LARGEST_SIZE}, the smaller first, as in 1:1024."
        else:
            if (low := Version.find(span.low)) and Version.find(span.high) and span.holds(low):
                return span
            advice = "Give two releases, the older first, as in 1.12:1.15."
        raise InputError(f"--range {text!r} is no range.\n{advice}")

    def __str__(self) -> str:
        return f"{self.low}:{self.high}"

    @property
    def sizes(self) -> range:
        return range(int(self.low), int(self.high) + 1)

    def holds(self, release: Version) -> bool:
        """A HI of 1.17 takes in 1.17.3."""
        parts = self.high.count(".") + 1
        below = release.numbers[:parts] <= Version.parse(self.high).numbers[:parts]
        return below and Version.parse(self.low) <= release
