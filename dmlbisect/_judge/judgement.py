"""Sums up the differences of a trial's outputs as its verdict."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from .._formats.difference import Difference, Tolerance, Zone
from .._formats.verdict import Verdict
from .._util import listed_briefly

ABOVE_NOISE = ", which is above the noise and not plainly wrong"

_VERDICTS = {Zone.WITHIN: Verdict.GOOD, Zone.BEYOND: Verdict.WRONG}
_ANY_LIMIT = 0.01  # for another shape or a NaN, which no tolerance lets pass


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str = ""
    accept: Tolerance | None = None  # what would make a close call good
    reject: Tolerance | None = None  # what would make a close call or a dispute wrong
    differences: Mapping[str, Difference] = field(default_factory=dict)  # by the output's label
    is_partial: bool = False  # whether it falls short of good only by outputs with no reference
    witnessed: Verdict | None = None  # a failure of the user's program that the trial did not show

    @property
    def outputs(self) -> dict[str, Verdict]:
        return {label: _verdict_of(found) for label, found in self.differences.items()}

    @property
    def undecided(self) -> bool:
        """Tell whether the trial gave outputs that could be called neither good nor wrong."""
        return self.verdict is Verdict.UNTESTABLE and bool(self.differences)

    def left_open(self, reason: str) -> "Judgement":
        return replace(self, verdict=Verdict.UNTESTABLE, reason=reason)


def summed_up(differences: Mapping[str, Difference]) -> Judgement:
    """Return the verdict of the worst output, with that output's reason."""
    if not differences:
        return Judgement(Verdict.UNTESTABLE, "it has no output")
    label = max(differences, key=lambda each: differences[each].zone)
    worst = differences[label]
    judgement = Judgement(_verdict_of(worst), differences=differences)
    if worst.zone is Zone.WITHIN:
        return judgement
    if worst.zone is Zone.BEYOND:
        return replace(judgement, reason=f"{label} {worst.words}{_others(differences, worst)}")
    reason = f"{label} {worst.words}{worst.doubt or ABOVE_NOISE}"
    judgement = replace(judgement, reason=reason)
    if worst.is_disputed:
        return replace(judgement, reject=_rejecting(worst))
    if worst.max_abs_error and worst.is_numeric:
        return replace(judgement, accept=_accepting(differences), reject=_rejecting(worst))
    return judgement


def _verdict_of(found: Difference) -> Verdict:
    return _VERDICTS.get(found.zone, Verdict.UNTESTABLE)


def _others(differences: Mapping[str, Difference], quoted: Difference) -> str:
    """Count the wrong outputs, and account for an error that is larger than the quoted one."""
    count = sum(found.zone is Zone.BEYOND for found in differences.values())
    words = f"; {count} outputs are wrong in all" if count > 1 else ""
    label = max(differences, key=lambda each: differences[each].max_abs_error or 0)
    largest = differences[label]
    if (largest.max_abs_error or 0) > (quoted.max_abs_error or 0):
        words += f"; the largest error, {largest.max_abs_error:.2g}, is in {label}"
        words += ", which is good" if largest.zone is Zone.WITHIN else ""
    return words


def _accepting(differences: Mapping[str, Difference]) -> Tolerance:
    largest = max(found.max_abs_error or 0 for found in differences.values())
    return Tolerance(0, float(f"{largest * 1.1:.2g}"))


def _rejecting(found: Difference) -> Tolerance:
    error = found.max_abs_error or math.inf
    return Tolerance(0, float(f"{error / 2:.2g}") if math.isfinite(error) else _ANY_LIMIT)


def notes_of(judgements: Iterable[Judgement]) -> list[str]:
    """Return each note of the judge once, with all the outputs that it is about."""
    about: dict[str, dict[str, None]] = {}
    for judgement in judgements:
        for label, found in judgement.differences.items():
            for note in found.notes:
                about.setdefault(note, {})[label] = None
    return [note.replace("{}", listed_briefly([*labels]), 1) for note, labels in about.items()]
