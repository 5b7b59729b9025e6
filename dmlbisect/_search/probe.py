"""What a pure search sees of its trials, and what several trials of one value add up to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic

from .._formats.verdict import Verdict
from .finding import Conclusion, Finding, V

MOST_TRIALS = 5


def believed(trials: Sequence[Verdict]) -> list[Verdict]:
    """Return the verdicts that count, which a single crash or hang does not."""
    return [
        verdict
        for verdict in trials
        if verdict is not Verdict.UNTESTABLE
        and (verdict not in (Verdict.CRASH, Verdict.HANG) or trials.count(verdict) > 1)
    ]


def settled(trials: Sequence[Verdict]) -> Verdict | None:
    """Return the verdict of a value, or None if it takes another trial."""
    if counting := believed(trials):
        return counting[0]
    return Verdict.UNTESTABLE if Verdict.UNTESTABLE in trials else None


def disagrees(trials: Sequence[Verdict]) -> bool:
    return len(set(believed(trials))) > 1


@dataclass(frozen=True)
class Probe(Generic[V]):
    """`trials` gives the verdicts so far, of which there are more after each attempt."""

    trials: Callable[[], Mapping[V, Sequence[Verdict]]]
    attempt: Callable[[V, Sequence[V]], object]  # adds a trial; also told what may come next
    expect: Callable[[int], object] = lambda count: None  # is told how many trials may be left

    def verdict(self, value: V, later: Sequence[V] = ()) -> Verdict:
        while not (verdict := settled(self.trials().get(value, ()))):
            if later:
                self.expect(len(later) + 1)
            self.attempt(value, later[:1])
        return verdict

    def known(self) -> dict[V, Verdict]:
        return {value: v for value, each in self.trials().items() if (v := settled(each))}

    def confirm(self, values: Sequence[V]) -> Finding[V] | None:
        """Have each value give its verdict twice, and return a finding if one does not."""
        for value in values:
            while len(each := self.trials().get(value, ())) < MOST_TRIALS and (
                len(believed(each)) < 2 or disagrees(each)
            ):
                self.attempt(value, ())
        trials = self.trials()
        if flaky := tuple(value for value in values if disagrees(trials[value])):
            fault = next(v for v in believed(trials[flaky[0]]) if v.is_failure)
            return Finding(Conclusion.FLAKY, fault, flaky)
        repeated = all(len(believed(trials[value])) > 1 for value in values)
        return None if repeated else Finding(Conclusion.INCONCLUSIVE)
