"""The search of an axis that has no order: every value is tried."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from .._judge.verdict import Verdict
from .question import Conclusion
from .repeats import MOST_TRIALS, believed, disagrees, settled

V = TypeVar("V", bound=Hashable)


@dataclass(frozen=True)
class Swept(Generic[V]):
    conclusion: Conclusion
    fault: Verdict | None = None
    flaky: Sequence[V] = field(default_factory=tuple)


@dataclass(frozen=True)
class Tryer(Generic[V]):
    """`attempt` adds one trial to what `trials` gives."""

    trials: Callable[[], Mapping[V, Sequence[Verdict]]]
    attempt: Callable[[V], object]

    def verdict(self, value: V) -> Verdict:
        while not (verdict := settled(self.trials().get(value, ()))):
            self.attempt(value)
        return verdict

    def known(self) -> dict[V, Verdict]:
        """A later trial can change an earlier verdict, so this is asked afresh."""
        return {value: v for value, each in self.trials().items() if (v := settled(each))}

    def confirm(self, values: Sequence[V]) -> Swept[V] | None:
        """Has each give its verdict twice. Returns what is to be said if one does not."""
        for value in values:
            while len(each := self.trials().get(value, ())) < MOST_TRIALS and (
                len(believed(each)) < 2 or disagrees(each)
            ):
                self.attempt(value)
        trials = self.trials()
        if flaky := [value for value in values if disagrees(trials[value])]:
            fault = next(v for v in believed(trials[flaky[0]]) if v.is_failure)
            return Swept(Conclusion.FLAKY, fault, flaky)
        repeated = all(len(believed(trials[value])) > 1 for value in values)
        return None if repeated else Swept(Conclusion.INCONCLUSIVE)


def fault_among(verdicts: Sequence[Verdict], sought: Verdict | None) -> Verdict | None:
    """The first verdict is that of the user's own setup, and its failure goes before others."""
    if sought:
        return sought if sought in verdicts else None
    ranked = [*verdicts[:1], *(v for v in verdicts if v is Verdict.WRONG), *verdicts]
    return next((verdict for verdict in ranked if verdict.is_failure), None)


def sweep(tryer: Tryer[V], values: Sequence[V], sought: Verdict | None) -> Swept[V]:
    """The first of `values` is the user's own."""
    for value in values:
        tryer.verdict(value)
    known = tryer.known()
    if not (fault := fault_among([known[value] for value in values], sought)):
        cleared = known[values[0]] is Verdict.GOOD
        return Swept(Conclusion.NO_FAULT if cleared else Conclusion.INCONCLUSIVE)
    good, bad = ([v for v in values if known[v] is verdict] for verdict in (Verdict.GOOD, fault))
    found = Swept[V](Conclusion.DIFFERS if good else Conclusion.NEVER_WORKED, fault)
    return tryer.confirm([bad[0], *good]) or found
