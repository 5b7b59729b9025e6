"""What a search among releases is asked."""

from dataclasses import dataclass, replace
from functools import cached_property

from .._formats.verdict import Verdict
from .._util import Version


@dataclass(frozen=True)
class Question:
    releases: tuple[Version, ...]  # oldest first
    known: tuple[Version, ...] = ()  # all that exist, whether or not they can be tried
    good: Version | None = None
    bad: Version | None = None
    own: Version | None = None  # the one that the user has
    fault: Verdict | None = None
    everything: bool = False
    usual: Version | None = None  # the one that most users have, if that is not the newest
    start: Version | None = None  # a release that showed the fault under another runtime
    mismatched: frozenset[Version] = frozenset()  # where an error may mean a too new runtime
    likely: tuple[Version, ...] = ()  # the last good releases of the model's known faults
    too_old: frozenset[Version] = frozenset()  # for the runtime, but not for an older one
    is_brief: bool = False  # whether a model that is good on the newest needs no older release
    steps_back: bool = False  # whether an older runtime follows where this one raises on old DLLs

    def under(self, shipped: Version) -> "Question":
        """Return the question for a runtime that was made for the DLL `shipped`."""
        return replace(self, mismatched=frozenset(r for r in self.releases if r < shipped))

    @property
    def existing(self) -> list[Version]:
        return sorted({*self.known, *self.releases})

    @cached_property
    def window(self) -> list[Version]:
        return [r for r in self.releases if (self.good or r) <= r <= (self.bad or r)]

    @property
    def anchor(self) -> Version | None:
        """Return the release whose failure is the fault sought."""
        return self.start or self.bad or (self.own if self.own in self.window else None)
