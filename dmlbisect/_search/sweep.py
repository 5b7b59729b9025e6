"""The search of an axis that has no order, in which every value is tried."""

from collections.abc import Sequence

from .._formats.verdict import Verdict
from .finding import Conclusion, Finding, V
from .probe import Probe


def fault_among(verdicts: Sequence[Verdict], sought: Verdict | None) -> Verdict | None:
    """Choose the fault to answer about. The first verdict is the user's own, and goes first."""
    if sought:
        return sought if sought in verdicts else None
    ranked = [*verdicts[:1], *(v for v in verdicts if v is Verdict.WRONG), *verdicts]
    return next((verdict for verdict in ranked if verdict.is_failure), None)


def sweep(probe: Probe[V], values: Sequence[V], sought: Verdict | None) -> Finding[V]:
    """Try all `values`, the first of which is the user's own."""
    for number, value in enumerate(values, 1):
        probe.verdict(value, values[number:])
    known = probe.known()
    if not (fault := fault_among([known[value] for value in values], sought)):
        cleared = known[values[0]] is Verdict.GOOD
        return Finding(Conclusion.NO_FAULT if cleared else Conclusion.INCONCLUSIVE)
    good, bad = ([v for v in values if known[v] is verdict] for verdict in (Verdict.GOOD, fault))
    conclusion = Conclusion.DIFFERS if good else Conclusion.NEVER_WORKED
    return probe.confirm([bad[0], *good]) or Finding(conclusion, fault)
