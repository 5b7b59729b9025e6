"""Compares one output with the reference. docs/verdicts.md explains the numbers."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .bounds import OutputReference
from .noise import distance, length
from .parts import Floats, PartSums
from .tensor import Tensor, index_of, is_comparable, pieces

# In each part, so many elements may pass their own floor: a few, and a share of those that move.
_FEW_STRAYS, _STRAY_SHARE = 2, 0.05
_STRAY_INDEX_SHARE = 0.02
_GROSS_STRAYS = 4  # times as many as that, over their ceilings, are wrong
# A part or an element that is further off than this is not good, whatever the noise.
_NEVER_GOOD, _NEVER_GOOD_SLICE, _NEVER_GOOD_ELEMENT = 0.1, 0.12, 0.5
_NEVER_GOOD_GAIN = 0.03  # the same for a factor on the whole output, which noise does not give
_NEGLIGIBLE = 2.0**-16  # a difference that raises no such doubt, however small the values
_SIZE_MOVES = 4
_LARGEST_SCORE = 1e6
_NOISY = ", but rounding alone changes the CPU's result as much"


class Zone(IntEnum):
    WITHIN = 0  # under the floor
    BETWEEN = 1  # over the floor: wrong only if another release is far closer
    UNJUDGED = 2  # far off, but the reference can't be relied on there
    BEYOND = 3  # over the ceiling


@dataclass(frozen=True)
class Tolerance:
    rtol: float = 1e-5
    atol: float = 1e-8

    def misfits(self, actual: NDArray[Any], expected: NDArray[Any]) -> NDArray[np.bool_]:
        with np.errstate(all="ignore"):
            return np.asarray(~np.isclose(actual, expected, self.rtol, self.atol, equal_nan=True))


@dataclass(frozen=True)
class Difference:
    zone: Zone
    score: float  # the error, in floors; Inf where no tolerance would settle it
    words: str  # completes the sentence "The output ..."
    max_abs_error: float | None = None
    relative_error: float | None = None
    doubt: str = ""  # why it is not judged; follows `words`

    @property
    def weight(self) -> tuple[Zone, float]:
        return self.zone, self.score


def compare(
    actual: Tensor | None,
    truth: OutputReference,
    tolerance: Tolerance | None = None,
    dissent: Sequence[Tensor] = (),
) -> Difference:
    """An element counts as equal where one of the `dissent` differs from the reference too."""
    reference = truth.reference
    if actual is None or actual.shape != reference.shape:
        return _other_shape(actual, truth, tolerance)
    if not is_comparable(actual, reference):
        return Difference(Zone.BEYOND, np.inf, f"has type {actual.dtype}, not {reference.dtype}")
    tolerance = tolerance if reference.dtype.kind in "fiub" else None
    elements, close = _Elements(truth), True
    with np.errstate(all="ignore"):
        for given, expected, move, gap in _gaps(actual, truth, dissent):
            elements.add(given, expected, move, gap)
            close = close and not (tolerance and tolerance.misfits(given, expected).any())
        if not elements.differing and close:
            return Difference(
                Zone.WITHIN, 0, "is equal" if reference.size else "is empty", 0.0, 0.0
            )
        found = elements.difference()
        if tolerance:
            found = replace(found, zone=Zone.WITHIN if close else Zone.BEYOND, doubt="")
        elif found.zone < Zone.BEYOND and elements.suspicious:
            found = _by_parts(found, truth, _gaps(actual, truth, dissent))
    # The values themselves stay out of this: it ends up in reports, and they may be private.
    worst = list(index_of(elements.worst, reference.shape))
    return replace(found, words=found.words + (f" (worst at {worst})" if worst else ""))


Gaps = Iterator[tuple[NDArray[Any], NDArray[Any], Floats, Floats]]


def _gaps(actual: Tensor, truth: OutputReference, dissent: Sequence[Tensor]) -> Gaps:
    both = zip(truth.gaps(actual), pieces(truth.reference, *dissent), strict=True)
    for (given, expected, move, gap), (_, *others) in both:
        if expected.dtype == np.float16:  # An overflow may give the largest number, or Inf.
            largest = np.finfo(np.float16).max
            gap[np.clip(given, -largest, largest) == np.clip(expected, -largest, largest)] = 0
        for other in others:
            gap[distance(other, expected) > truth.bounds(expected, move).floor / 2] = 0
        yield given, expected, move, gap


def _other_shape(
    actual: Tensor | None, truth: OutputReference, tolerance: Tolerance | None
) -> Difference:
    reference, usual = truth.reference, truth.noise.size_move
    words = "is missing"
    if actual is not None:
        words = f"has shape {[*actual.shape]}, not {[*reference.shape]}"
    change = abs((0 if actual is None else actual.size) - reference.size)
    if usual and change <= _SIZE_MOVES * usual and not tolerance:
        return Difference(Zone.UNJUDGED, np.inf, words, doubt=_NOISY)
    return Difference(Zone.BEYOND, np.inf, words)


@dataclass
class _Elements:
    """Judges each element alone, and notes whether the parts need a look."""

    truth: OutputReference
    seen: int = 0
    differing: int = 0
    over_floor: int = 0
    lone_nans: int = 0  # NaN or Inf where the reference has a number or another Inf
    lacking_infs: int = 0  # a number where the reference has Inf
    lacking_nans: int = 0  # anything else where the reference has NaN
    unsteady: int = 0  # any of those, where rounding does the same to the reference
    largest: float = 0
    error: float = 0  # the length of the difference
    gain: float = 0  # the factor on the reference that comes nearest to the output, less 1
    score: float = 0
    worst: int = 0  # the position of the largest difference, among those over their floors if any
    worst_gap: tuple[bool, float] = False, 0
    over_ceiling: bool = False
    far: float = 0  # the largest difference, as a share of its element's scale

    @property
    def suspicious(self) -> bool:
        return bool(self.over_floor) or self.far > _NEVER_GOOD / 100

    def add(self, given: NDArray[Any], expected: NDArray[Any], move: Floats, gap: Floats) -> None:
        start, self.seen = self.seen, self.seen + gap.size
        if not gap.any():
            return
        self.differing += int(np.count_nonzero(gap))
        bounds = self.truth.bounds(expected, move)
        over = gap > bounds.floor
        at = int((np.where(over, gap, 0) if over.any() else gap).argmax())
        if (key := (bool(over.any()), float(gap[at]))) > self.worst_gap:
            self.worst, self.worst_gap = start + at, key
        if (lone := np.isinf(gap)).any() and self.truth.is_float:
            self._count_lone(given[lone], expected[lone], bounds.unsteady[lone])
        blind = np.isinf(move) & (gap > bounds.floor) & ~lone
        self.unsteady += int(np.count_nonzero(blind))
        gap = np.where(lone | blind, 0, gap)
        self.largest = max(self.largest, float(gap.max()))
        self.error = math.hypot(self.error, length(gap))
        if self.truth.is_float and (size := self.truth.rms_size) > _NEGLIGIBLE:
            along = np.sign(given - expected) * gap / size * (expected / np.float64(size))
            self.gain += float(along.sum(where=np.isfinite(along))) / self.truth.reference.size
        self.over_floor += int(np.count_nonzero(gap > bounds.floor))
        self.score = max(self.score, float((gap / bounds.wide_floor).max()))
        self.far = max(
            self.far, float((gap / bounds.scale).max(initial=0, where=gap > _NEGLIGIBLE))
        )
        self.over_ceiling |= bool((gap > bounds.wide_ceiling).any())

    def _count_lone(self, given: NDArray[Any], expected: NDArray[Any], near: NDArray[Any]) -> None:
        lacking_nans = np.isnan(expected)
        others = ~lacking_nans & ~near
        self.lacking_nans += int(np.count_nonzero(lacking_nans))
        self.unsteady += int(np.count_nonzero(near & ~lacking_nans))
        self.lacking_infs += int(np.count_nonzero(others & np.isfinite(given)))
        self.lone_nans += int(np.count_nonzero(others & ~np.isfinite(given)))

    def difference(self) -> Difference:
        def among(count: int) -> str:
            return f"in {count} of {self.truth.reference.size} elements"

        def special(zone: Zone, words: str, doubt: str = "") -> Difference:
            return Difference(zone, np.inf, words, self.largest, doubt=doubt)

        if self.lone_nans:
            return special(
                Zone.BEYOND, f"has NaN or Inf {among(self.lone_nans)}, and the CPU has not"
            )
        if self.lacking_infs:
            return special(
                Zone.BEYOND, f"is finite {among(self.lacking_infs)} where the CPU has Inf"
            )
        if self.lacking_nans and not self.over_ceiling:
            words = f"has no NaN {among(self.lacking_nans)} where the CPU has NaN"
            return special(Zone.UNJUDGED, words, ", so the CPU may be the wrong side")
        if self.unsteady and not self.over_ceiling:
            words = f"differs {among(self.unsteady)}"
            return special(Zone.UNJUDGED, words, ", where rounding alone gives the CPU NaN or Inf")
        zone = Zone.BEYOND if self.over_ceiling else Zone.BETWEEN if self.score > 1 else Zone.WITHIN
        if not self.truth.is_float:
            by = f", by up to {self.worst_gap[1]:.3g}" * (self.truth.reference.dtype.kind in "iu")
            return Difference(
                zone, self.score, f"differs {among(self.differing)}{by}", self.largest
            )
        words = f"is off by up to {self.worst_gap[1]:.2g}"
        words += f" {among(self.over_floor)}" if self.over_floor else ""
        total = self.truth.rms_size * math.sqrt(self.truth.reference.size)
        found = Difference(
            zone, self.score, words, self.largest, self.error / total if total else None
        )
        return _blurred(found, max(self.far / _NEVER_GOOD_ELEMENT, self._gain_excess()))

    def _gain_excess(self) -> float:
        """An output that is zero but for rounding has no gain."""
        return abs(self.gain) / _NEVER_GOOD_GAIN if self.far > _NEVER_GOOD_GAIN else 0


def _by_parts(found: Difference, truth: OutputReference, gaps: Gaps) -> Difference:
    sums, more = PartSums(truth.reference.shape), {}
    for _, expected, move, gap in gaps:
        bounds, gap = truth.bounds(expected, move), np.where(np.isinf(gap + move), 0, gap)
        shares = np.where(gap > _NEGLIGIBLE, gap / bounds.scale, 0)
        if truth.is_float:
            sized, unit = (bounds.size > 0) & ~bounds.vanishing, truth.rms_size or 1
            squares = {"gap": np.square(gap / unit), "size": np.square(bounds.size / unit)}
            more = {"sized": sized & (gap > _NEGLIGIBLE), **squares}
        sums.add(
            bounds.classes,
            count=np.ones(gap.size),
            moving=bounds.moving,
            strays=gap > bounds.floor,
            gross=gap > bounds.ceiling,
            far=np.square(np.minimum(shares, 1)) if truth.is_float else shares > _NEVER_GOOD,
            **more,
        )
    allowed, count = _FEW_STRAYS + _STRAY_SHARE * sums["moving"], np.maximum(sums["count"], 1)
    crowding = float((sums["strays"] / allowed).max())
    if truth.noise.alternatives:
        # A stray index may be off by any amount, so it takes many near ties to allow one.
        crowding = max(crowding, sums["strays"][0] / (0.5 + _STRAY_INDEX_SHARE * sums["moving"][0]))
    # In a very noisy model, even an output of zeros may stay under its ceilings.
    lost = (found.relative_error or 0) > _NEVER_GOOD_ELEMENT and sums["far"][0] > 0
    if (lost and crowding > 1) or (sums["gross"] > _GROSS_STRAYS * allowed).any():
        return replace(found, zone=Zone.BEYOND, score=max(found.score, crowding), doubt="")
    if crowding > 1:
        found = replace(found, zone=max(found.zone, Zone.BETWEEN), score=max(found.score, crowding))
    if truth.is_float:
        # The mean of a small part varies more, so it gets more room.
        by_scale = np.sqrt(sums["far"] / (count + 24)).max() / _NEVER_GOOD
        dense = sums.of_slices("sized") > 0.75 * np.maximum(sums.of_slices("count"), 4)
        by_size = np.sqrt(sums.of_slices("gap") / sums.of_slices("size")).max(
            initial=0, where=dense
        )
        return _blurred(found, float(max(by_scale, by_size / _NEVER_GOOD_SLICE)))
    if found.zone is Zone.WITHIN and sums["far"][0] > _NEVER_GOOD * count[0]:
        return replace(found, zone=Zone.UNJUDGED, score=np.inf, doubt=_NOISY)
    return found


def _blurred(found: Difference, excess: float) -> Difference:
    """`excess` is above 1 if a part is so far off that even noise does not make it good."""
    if excess <= 1 or found.zone > Zone.UNJUDGED or math.isinf(found.score):
        return found
    if found.zone is Zone.BETWEEN:
        # The excess is Inf for a zero with no scale, which a good release can still settle.
        return replace(found, score=max(found.score, min(excess, _LARGEST_SCORE)))
    return replace(found, zone=Zone.UNJUDGED, score=max(found.score, excess), doubt=_NOISY)
