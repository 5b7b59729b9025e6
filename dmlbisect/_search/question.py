"""What a search is asked, and what it answers."""

from dataclasses import dataclass, replace
from enum import Enum

from .._judge.verdict import Verdict
from .._util.version import Version


@dataclass(frozen=True)
class Question:
    releases: tuple[Version, ...]  # oldest first
    # Those whose errors may only mean that the runtime is too new for the DLL.
    mismatched: frozenset[Version] = frozenset()
    too_old: frozenset[Version] = frozenset()  # for the runtime, but not for an older one
    good: Version | None = None
    bad: Version | None = None
    own: Version | None = None  # the one that the user has
    fault: Verdict | None = None
    everything: bool = False
    start: Version | None = None  # a release that showed the fault under another runtime
    known: tuple[Version, ...] = ()  # all that exist, whether or not they can be tried

    def under(self, shipped: Version) -> "Question":
        """The same about DirectML releases, for a runtime that was made for the DLL `shipped`."""
        return replace(self, mismatched=frozenset(r for r in self.releases if r < shipped))

    @property
    def existing(self) -> list[Version]:
        return sorted({*self.known, *self.releases})

    @property
    def window(self) -> list[Version]:
        return [r for r in self.releases if (self.good or r) <= r <= (self.bad or r)]

    @property
    def anchor(self) -> Version | None:
        """The release whose failure is the fault sought."""
        return self.start or self.bad or (self.own if self.own in self.window else None)


class Conclusion(Enum):
    REGRESSION = "regression"
    FIXED = "fixed"
    NEVER_WORKED = "never-worked"
    NO_FAULT = "no-fault"
    DIFFERS = "differs"
    FLAKY = "flaky"
    INCONCLUSIVE = "inconclusive"


class Doubt(Enum):
    """Why a search was inconclusive."""

    NOTHING_TESTABLE = "nothing testable"
    ANCHOR_UNTESTED = "anchor untested"
    GOOD_IS_BAD = "good is bad"
    NO_GOOD_SIDE = "no good side"
    UNCONFIRMED = "unconfirmed"
    NOT_FETCHED = "not fetched"


@dataclass(frozen=True)
class Stretch:
    """Releases with one fault, and none known to be good among them."""

    fault: Verdict
    last_good: Version | None
    first_bad: Version
    last_bad: Version
    fixed_in: Version | None


@dataclass(frozen=True)
class Finding:
    conclusion: Conclusion
    verdicts: dict[Version, Verdict]  # one for each release that was tried
    fault: Verdict | None = None
    headline: Stretch | None = None
    stretches: tuple[Stretch, ...] = ()
    hidden: tuple[Version, ...] = ()  # where an older runtime might give a verdict
    flaky: tuple[Version, ...] = ()
    doubt: Doubt | None = None

    @property
    def recommended(self) -> Version | None:
        good = [release for release, verdict in self.verdicts.items() if verdict is Verdict.GOOD]
        return max(good, default=None)
