"""Normalise and order version numbers as NuGet does (SemVer 2, not PEP 440)."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import total_ordering

_PATTERN = re.compile(
    r"v?(\d{1,10}(?:\.\d{1,10}){0,3})(?:-([0-9a-z-]+(?:\.[0-9a-z-]+)*))?(?:\+[0-9a-z.-]+)?",
    re.ASCII,
)
_LEAST_DATE = 2000_01_01  # onnxruntime-windowsml has the time of its build as a fourth number.


@total_ordering
@dataclass(frozen=True)
class Version:
    numbers: tuple[int, ...]
    label: str = ""

    @classmethod
    def parse(cls, text: str) -> Version:
        if not (version := cls.find(text)):
            raise ValueError(f"{text!r} is not a version")
        return version

    @classmethod
    def find(cls, text: str) -> Version | None:
        if not (match := _PATTERN.fullmatch(text.strip().lower())):
            return None
        numbers = (*map(int, match[1].split(".")), 0, 0, 0)
        return cls(numbers[:4] if numbers[3] else numbers[:3], match[2] or "")

    @classmethod
    def of_wheel(cls, text: str) -> Version | None:
        """Parse a PEP 440 version, taking a post-release or a dated build as its release."""
        import packaging.version  # A scan seldom needs it.

        try:
            wheel = packaging.version.Version(text)
        except ValueError:
            return None
        label = "".join(map(str, wheel.pre or ()))
        label += f"dev{wheel.dev}" if wheel.is_devrelease else ""
        numbers = (*wheel.release, 0, 0, 0)
        return cls(numbers[:4] if 0 < numbers[3] < _LEAST_DATE else numbers[:3], label)

    def __str__(self) -> str:
        return ".".join(map(str, self.numbers)) + (f"-{self.label}" if self.label else "")

    def __lt__(self, other: Version) -> bool:
        if self.numbers != other.numbers:
            return self.numbers < other.numbers
        return self._label_key() < other._label_key()

    def _label_key(self) -> tuple[bool, list[tuple[bool, int, str]]]:
        parts = [(not p.isdigit(), int(p) if p.isdigit() else 0, p) for p in self.label.split(".")]
        return not self.label, parts
