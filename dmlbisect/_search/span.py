"""--range LO:HI, of sizes or of releases."""

from dataclasses import dataclass

from .._util import InputError, Version


@dataclass(frozen=True)
class Span:
    low: str
    high: str

    @classmethod
    def split(cls, text: str) -> "Span":
        return cls(*(end.strip() for end in text.partition(":")[::2]))

    @classmethod
    def of_releases(cls, text: str) -> "Span":
        span = cls.split(text)
        if (low := Version.find(span.low)) and Version.find(span.high) and span.holds(low):
            return span
        advice = "Give two releases, the older first, as in 1.12:1.15."
        raise InputError(f"--range {text!r} is no range.\n{advice}")

    def __str__(self) -> str:
        return f"{self.low}:{self.high}"

    def holds(self, release: Version) -> bool:
        """Tell whether a release is in the range. A HI of 1.17 takes in 1.17.3."""
        parts = self.high.count(".") + 1
        below = release.numbers[:parts] <= Version.parse(self.high).numbers[:parts]
        return below and Version.parse(self.low) <= release
