"""What several trials of one release add up to."""

from collections.abc import Sequence

from .._judge.verdict import Verdict

MOST_TRIALS = 5


def believed(trials: Sequence[Verdict]) -> list[Verdict]:
    """The trials that count. A crash or a hang counts only once it has happened again."""
    return [
        verdict
        for verdict in trials
        if verdict is not Verdict.UNTESTABLE
        and (verdict not in (Verdict.CRASH, Verdict.HANG) or trials.count(verdict) > 1)
    ]


def settled(trials: Sequence[Verdict]) -> Verdict | None:
    """The release's verdict, or None if it takes another trial."""
    if counting := believed(trials):
        return counting[0]
    return Verdict.UNTESTABLE if Verdict.UNTESTABLE in trials else None


def disagrees(trials: Sequence[Verdict]) -> bool:
    return len(set(believed(trials))) > 1
