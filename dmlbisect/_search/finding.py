"""What a search concludes."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Generic, TypeVar

from .._formats.verdict import Verdict
from .._util import Version

V = TypeVar("V", bound=Hashable)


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
class Stretch(Generic[V]):
    """A range of values that share a fault, with none known to be good among them."""

    fault: Verdict
    last_good: V | None
    first_bad: V
    last_bad: V
    fixed_in: V | None = None

    def ends(self) -> dict[str, Any]:
        """Return the ends as the fields of a result."""
        ends = {"last_good": self.last_good, "first_bad": self.first_bad, "fixed_in": self.fixed_in}
        return {name: None if value is None else str(value) for name, value in ends.items()}


@dataclass(frozen=True)
class Finding(Generic[V]):
    conclusion: Conclusion
    fault: Verdict | None = None
    flaky: tuple[V, ...] = ()  # the values that disagree with themselves
    verdicts: Mapping[V, Verdict] = field(default_factory=dict)
    stretch: Stretch[V] | None = None  # the one that the answer is about
    stretches: tuple[Stretch[V], ...] = ()
    doubt: Doubt | None = None
    hidden: tuple[V, ...] = ()  # the releases that only an older runtime might judge
    obstacle: str = ""  # why stepping back to an older runtime did not help
    older_runtime: Version | None = None  # the one that the search stepped back to
    original: "Finding[V] | None" = None  # the finding before the search stepped back

    @property
    def good(self) -> list[V]:
        return [value for value, verdict in self.verdicts.items() if verdict is Verdict.GOOD]
