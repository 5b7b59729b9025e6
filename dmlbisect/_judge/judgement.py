"""Verdicts, as a pure function of all that a run has measured."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from .._formats.verdict import Verdict
from .._util import listed_briefly
from .compare import Difference, Tolerance, Zone
from .timing import Timing, judge_timing

# An error between floor and ceiling is wrong at ten times a good release's, and at least 2 floors.
_FAR_WORSE = 10
_LEAST_BEST = 0.2


@dataclass(frozen=True)
class Measurement:
    """One trial: either how it ended, or how far each output was from the reference."""

    subject: str  # trials of one subject, such as a DLL, are no evidence for each other
    failure: tuple[Verdict, str] | None = None
    differences: Mapping[str, Difference] = field(default_factory=dict)  # by the output's label
    timing: Timing | None = None
    vouched: bool = False  # whether a good trial on other inputs stands in for a good release
    unjudged: Sequence[str] = ()  # the names of the outputs that have no reference


@dataclass(frozen=True)
class CloseCall:
    """The tolerances that would settle a close call either way."""

    accept: Tolerance
    reject: Tolerance


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str = ""
    close: CloseCall | None = None
    outputs: Mapping[str, Verdict] = field(default_factory=dict)  # by the output's label
    is_partial: bool = False  # whether it falls short of good only by outputs with no reference

    @property
    def undecided(self) -> bool:
        """Tell whether the trial gave outputs that could be called neither good nor wrong."""
        return self.verdict is Verdict.UNTESTABLE and bool(self.outputs)


def judge(trials: Sequence[Measurement]) -> list[Judgement]:
    """Return each trial's verdict. No other function may call the outputs of a trial good."""
    return [_with_unjudged(_judge(trial, trials), trial.unjudged) for trial in trials]


def _with_unjudged(judgement: Judgement, names: Sequence[str]) -> Judgement:
    if judgement.verdict is not Verdict.GOOD or not names:
        return judgement
    which = listed_briefly([*map(repr, names)])
    reason = f"the output {which} could not be judged, and the others agree"
    return replace(judgement, verdict=Verdict.UNTESTABLE, reason=reason, is_partial=True)


def _judge(trial: Measurement, everyone: Sequence[Measurement]) -> Judgement:
    if trial.failure:
        return Judgement(*trial.failure)
    peers = [other for other in everyone if other.subject != trial.subject]
    found = {label: _output(label, d, trial, peers) for label, d in trial.differences.items()}

    def weight(judgement: Judgement) -> tuple[int, bool]:
        rank = [Verdict.GOOD, Verdict.UNTESTABLE, Verdict.WRONG].index(judgement.verdict)
        return rank, judgement.close is None

    worst = max(
        found.values(), key=weight, default=Judgement(Verdict.UNTESTABLE, "it has no output")
    )
    if trial.timing and worst.verdict is Verdict.GOOD:
        return Judgement(*judge_timing(trial.timing))
    outputs = {label: each.verdict for label, each in found.items()}
    reason = worst.reason
    if (count := [*outputs.values()].count(Verdict.WRONG)) > 1:
        reason += f"; {count} outputs are wrong in all"
    errors = {label: d.max_abs_error or 0 for label, d in trial.differences.items()}
    quoted = next((errors[label] for label, each in found.items() if each is worst), 0)
    if reason and errors and errors[label := max(errors, key=errors.__getitem__)] > quoted:
        reason += f"; the largest error, {errors[label]:.2g}, is in {label}"
        reason += ", which is good" if outputs[label] is Verdict.GOOD else ""
    return replace(worst, reason=reason, outputs=outputs)


def _output(label: str, own: Difference, trial: Measurement, peers: list[Measurement]) -> Judgement:
    """Judge one output. Releases that are equally far off do not vouch for each other."""
    words = f"{label} {own.words}"
    if own.zone is Zone.WITHIN:
        return Judgement(Verdict.GOOD)
    if own.zone is Zone.BEYOND:
        return Judgement(Verdict.WRONG, words)
    others = (peer.differences[label] for peer in peers if label in peer.differences)
    best = min((d for d in others if d.zone is Zone.WITHIN), key=lambda d: d.score, default=None)
    close = _call(own, best, trial)
    far_worse = own.score > _FAR_WORSE * max(best.score if best else 0, _LEAST_BEST)
    if (best or trial.vouched) and far_worse and close:
        return Judgement(Verdict.WRONG, f"{words}, far worse than the best release", close)
    doubt = own.doubt or ", which is above the noise and not plainly wrong"
    return Judgement(Verdict.UNTESTABLE, words + doubt, close)


def _call(own: Difference, best: Difference | None, trial: Measurement) -> CloseCall | None:
    if not own.max_abs_error or math.isinf(own.score):
        return None
    largest = max(d.max_abs_error or 0 for d in trial.differences.values())
    least = best.max_abs_error if best and best.max_abs_error else 0
    # The cut lies between the two releases if there is room, so that the better one stays good.
    cut = math.sqrt(least * own.max_abs_error) if 0 < 2 * least < own.max_abs_error else None
    return CloseCall(
        Tolerance(0, float(f"{largest * 1.1:.2g}")),
        Tolerance(0, float(f"{cut or own.max_abs_error / 2:.2g}")),
    )
