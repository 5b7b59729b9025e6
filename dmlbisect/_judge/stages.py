"""Decides an output from its stages, each of which starts from the same values on both sides.

A threshold or a phase can turn one rounding step into a large difference. It can't do so across a
cut, where the CPU goes on from the provider's own values.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from .bounds import OutputReference
from .compare import Difference, Zone, compare
from .tensor import Tensor, is_comparable

# Other rounding explains no difference that is in this many elements and this share of them, and
# in this many times more than a healthy run has.
_FEW, _SHARE, _TIMES = 16, 0.05, 4


@dataclass(frozen=True)
class StageEvidence:
    """What a second run, with the values at the cuts as more outputs, shows of one output."""

    inner: Mapping[str, Difference]  # of each such value that the output depends on, in order
    makers: Mapping[str, str]  # the node that computes each of them, in words
    last: OutputReference  # the output as the CPU computes it from those values
    exposed: Tensor | None  # the output as that run gave it
    can_jump: bool  # whether an amplifier other than a quantiser lies before the output


@dataclass(frozen=True)
class Staged:
    """The zone that the stages give an output."""

    zone: Zone
    cuts: tuple[str, ...]
    words: str = ""  # They follow those of the output's own difference.
    origins: tuple[str, ...] = ()  # the values that are wrong in their own stages

    def applied_to(self, found: Difference) -> Difference:
        """Return the output's difference in the new zone. An undecided one keeps its own doubt."""
        if self.zone is Zone.UNJUDGED:
            doubted = replace(found, zone=self.zone, score=math.inf, doubt=self.words)
            return doubted if found.zone is Zone.BEYOND else found
        words = found.words if found.zone > Zone.WITHIN else "is within its noise as a whole"
        staged = replace(found, zone=self.zone, cuts=self.cuts, origins=self.origins)
        return replace(staged, words=words + self.words, doubt="")


def judged_in_stages(
    name: str,
    runs: Sequence[Tensor | None],
    whole: OutputReference,
    ways: Iterable[StageEvidence | None],
) -> Staged | None:
    """Judge the uncut model's `runs` by one way of cutting after another, until one decides.

    An output is good if healthy values at the cuts account for it, whatever they did to fusion.
    One that is plainly wrong as a whole is in doubt only if the first way has a cut before it. With
    no such cut, the slack in the floors of many stages excuses no output that is over its own.
    """
    staged, can_be_good = None, True
    for number, evidence in enumerate(ways):
        if evidence is None:
            if not number:  # With no amplifier, the whole model's noise is a fair measure.
                if (zone := max(each.zone for each in _compared(runs, whole))) is Zone.BEYOND:
                    break
                can_be_good = zone is not Zone.BETWEEN or not whole.has_slack
            continue
        last = max(_compared(runs, evidence.last), key=lambda each: each.weight)
        if last.zone > Zone.WITHIN and not _is_repeated(runs, evidence):
            return staged or _unrepeated(runs, whole, evidence)  # More cuts would change it too.
        if (staged := _judged(name, last, evidence)).zone is not Zone.UNJUDGED:
            break
    return staged if can_be_good or (staged and staged.zone is not Zone.WITHIN) else None


def wrong_within_noise(
    name: str, runs: Sequence[Tensor | None], whole: OutputReference, way: StageEvidence | None
) -> Staged | None:
    """Find a wrong stage behind an output that the noise of the whole model lets pass.

    It counts only if the model gave nearly the same output with its inner values exposed.
    """
    if not (way and way.exposed is not None and is_comparable(way.exposed, whole.reference)):
        return None
    to_exposed, to_cpu = (
        max(each.relative_error or 0 for each in _compared(runs, reference))
        for reference in (replace(whole, reference=way.exposed), whole)
    )
    staged = _judged(name, max(_compared(runs, way.last), key=lambda each: each.weight), way)
    return staged if staged.zone is Zone.BEYOND and 2 * to_exposed < to_cpu else None


def _judged(name: str, last: Difference, evidence: StageEvidence) -> Staged:
    """Return the zone of the worst stage. `last` is the difference of the output in its own."""
    cuts = (*evidence.inner,)
    off = {value: found for value, found in evidence.inner.items() if found.zone > Zone.WITHIN}
    off |= {name: last} if last.zone > Zone.WITHIN else {}
    if not off:
        return Staged(Zone.WITHIN, cuts)
    wrong = [value for value, found in off.items() if found.zone is Zone.BEYOND]
    first = (wrong or [*off])[0]
    where = f"the result of the {evidence.makers[first]}" if first != name else "it"
    words = f"from the same values on both sides, {where} {off[first].words}"
    if wrong:
        return Staged(Zone.BEYOND, cuts, f"; {words}", (*wrong,))
    return Staged(Zone.UNJUDGED, cuts, f", but the model may amplify rounding, and {words}")


def _unrepeated(
    runs: Sequence[Tensor | None], whole: OutputReference, evidence: StageEvidence
) -> Staged | None:
    """Leave an output undecided if the exposed model is healthy, and may only round otherwise."""
    stages = [*evidence.inner.values(), compare(evidence.exposed, evidence.last)]
    is_healthy = all(found.zone is Zone.WITHIN for found in stages)
    if not (is_healthy and evidence.can_jump) or _is_far_worse(runs, whole, evidence.exposed):
        return None
    words = (
        ", but the model amplifies rounding, and is right in each stage once its inner values are "
        "outputs too, which may change how it rounds"
    )
    return Staged(Zone.UNJUDGED, (*evidence.inner,), words)


def _compared(runs: Sequence[Tensor | None], reference: OutputReference) -> list[Difference]:
    return [compare(run, reference) for run in runs]


def _is_repeated(runs: Sequence[Tensor | None], evidence: StageEvidence) -> bool:
    """Tell whether the model gave the same output with its inner values exposed."""
    exposed, last = evidence.exposed, evidence.last
    if exposed is None or not is_comparable(exposed, last.reference):
        return False
    return all(d.zone is Zone.WITHIN for d in _compared(runs, replace(last, reference=exposed)))


def _is_far_worse(
    runs: Sequence[Tensor | None], whole: OutputReference, healthy: Tensor | None
) -> bool:
    """Tell whether a run is further from the CPU than other rounding could have taken it."""
    usual, found = compare(healthy, whole), _compared(runs, whole)
    if any(each.max_abs_error is None for each in found):  # It has another shape or type.
        return usual.max_abs_error is not None and any(e.zone is Zone.BEYOND for e in found)
    if any(each.zone is Zone.BEYOND and math.isinf(each.score) for each in found):  # It has a NaN.
        return True
    most = max(_FEW, _SHARE * whole.reference.size, _TIMES * usual.misfits)
    return any(each.misfits > most for each in found)
