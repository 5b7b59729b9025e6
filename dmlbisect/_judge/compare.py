"""Compares one tensor with the reference and its full noise. docs/judge.md explains the numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._formats.difference import Difference, Zone
from .._formats.tensor import Array, Floats, Tensor, is_comparable, pieces
from .bounds import Gaps, OutputReference
from .noise import distance, length, rms_size
from .parts import PartSums
from .quick import place_words, unlike_words

# In each part, a few elements and a share of the noisy ones may exceed their own floor.
_FEW_STRAYS, _STRAY_SHARE = 2, 0.05
_STRAY_INDEX_SHARE = 0.02
_GROSS_STRAYS = 4  # A part is wrong if this many times more elements exceed their ceilings.
# A part or an element that is further off than this is not good, whatever the noise.
_NEVER_GOOD, _NEVER_GOOD_SLICE, _NEVER_GOOD_ELEMENT = 0.1, 0.12, 0.5
_NEVER_GOOD_GAIN = 0.03  # Nor is an output that is scaled by this much, which noise never does.
NEGLIGIBLE = 2.0**-16  # These limits ignore a smaller difference, however small the values are.
_LOST_MARGIN = 2  # An output that is off by half is wrong if that is this many times its noise.
_SIZE_MARGIN = 4
_NOISY = ", but rounding alone changes the CPU's result as much"


def compare(
    actual: Tensor | None, reference: OutputReference, dissent: Sequence[Tensor] = ()
) -> Difference:
    """Measure a tensor's error, ignoring elements that a tensor in `dissent` disputes."""
    tensor = reference.reference
    if actual is None or not is_comparable(actual, tensor):
        return _unlike(actual, reference)
    elements = _Elements(reference)
    with np.errstate(all="ignore"):
        for given, expected, noise, gap in _gaps(actual, reference, dissent):
            elements.add(given, expected, noise, gap)
        if not elements.differing:
            return Difference(Zone.WITHIN, "is equal" if tensor.size else "is empty", 0.0, 0.0)
        found = elements.difference()
        if found.zone < Zone.BEYOND and elements.needs_parts_judged:
            found = _by_parts(found, reference, _gaps(actual, reference, dissent))
    words = found.words + place_words(elements.worst, tensor.shape)
    quoted = elements.worst_gap[1]
    if math.isfinite(quoted) and f"{quoted:.2g}" != f"{elements.largest:.2g}":
        words += f", and by up to {elements.largest:.2g} where that is within its noise"
    return replace(found, words=words, misfits=elements.misfits)


def _gaps(actual: Tensor, reference: OutputReference, dissent: Sequence[Tensor]) -> Gaps:
    both = zip(reference.gaps(actual), pieces(reference.reference, *dissent), strict=True)
    for (given, expected, noise, gap), (_, *others) in both:
        for other in others:
            gap[distance(other, expected) > reference.bounds(expected, noise).floor / 2] = 0
        yield given, expected, noise, gap


def _unlike(actual: Tensor | None, reference: OutputReference) -> Difference:
    """Judge a tensor that is missing, or has another shape or type."""
    tensor, usual = reference.reference, reference.noise.size_move
    found = Difference(Zone.BEYOND, unlike_words(actual, tensor), is_numeric=False)
    has_other_shape = actual is None or actual.shape != tensor.shape
    change = abs((0 if actual is None else actual.size) - tensor.size)
    if has_other_shape and usual and change <= _SIZE_MARGIN * usual:
        return replace(found, zone=Zone.UNJUDGED, doubt=_NOISY)
    return found


@dataclass
class _Elements:
    """Judges each element of an output on its own."""

    reference: OutputReference
    seen: int = 0
    differing: int = 0
    over_floor: int = 0
    misfits: int = 0  # those over their floors, with the NaN and Inf that don't match
    lone_nans: int = 0  # NaN or Inf where the reference has a number or another Inf
    lacking_infs: int = 0  # a number where the reference has Inf
    lacking_nans: int = 0  # anything else where the reference has NaN
    unsteady: int = 0  # any such mismatch where rounding causes one in the reference too
    largest: float = 0
    error: float = 0  # the Euclidean length of the difference
    gain: float = 0  # the factor on the reference that comes nearest to the output, less 1
    over_wide_floor: bool = False
    worst: int = 0  # the position of the largest difference, among those over their floors if any
    worst_gap: tuple[bool, float] = False, 0
    over_ceiling: bool = False
    far: float = 0  # the largest difference, as a share of its element's scale

    @property
    def needs_parts_judged(self) -> bool:
        return bool(self.over_floor) or self.far > _NEVER_GOOD / 100

    def add(self, given: Array, expected: Array, noise: Floats, gap: Floats) -> None:
        start, self.seen = self.seen, self.seen + gap.size
        if not gap.any():
            return
        self.differing += int(np.count_nonzero(gap))
        bounds = self.reference.bounds(expected, noise)
        over = gap > bounds.floor
        self.misfits += int(np.count_nonzero(over))
        at = int((np.where(over, gap, 0) if over.any() else gap).argmax())
        if (key := (bool(over.any()), float(gap[at]))) > self.worst_gap:
            self.worst, self.worst_gap = start + at, key
        if (lone := np.isinf(gap)).any() and self.reference.is_float:
            self._count_lone(given[lone], expected[lone], bounds.unsteady[lone])
        unsteady = np.isinf(noise) & (gap > bounds.floor) & ~lone
        self.unsteady += int(np.count_nonzero(unsteady))
        gap = np.where(lone | unsteady, 0, gap)
        self.largest = max(self.largest, float(gap.max()))
        self.error = math.hypot(self.error, length(gap))
        if self.reference.is_float and (size := self.reference.rms_size) > NEGLIGIBLE:
            along = np.sign(given - expected) * gap / size * (expected / np.float64(size))
            self.gain += float(along.sum(where=np.isfinite(along))) / self.reference.reference.size
        self.over_floor += int(np.count_nonzero(over & (gap > 0)))
        self.over_wide_floor |= bool((gap > bounds.wide_floor).any())
        far = (gap / bounds.scale).max(initial=0, where=gap > NEGLIGIBLE)
        self.far = max(self.far, float(far))
        self.over_ceiling |= bool((gap > bounds.wide_ceiling).any())

    def _count_lone(self, given: Array, expected: Array, near: Array) -> None:
        lacking_nans = np.isnan(expected)
        others = ~lacking_nans & ~near
        self.lacking_nans += int(np.count_nonzero(lacking_nans))
        self.unsteady += int(np.count_nonzero(near & ~lacking_nans))
        self.lacking_infs += int(np.count_nonzero(others & np.isfinite(given)))
        self.lone_nans += int(np.count_nonzero(others & ~np.isfinite(given)))

    def difference(self) -> Difference:
        tensor = self.reference.reference

        def among(count: int) -> str:
            return f"in {count} of {tensor.size} elements"

        def special(zone: Zone, words: str, doubt: str = "") -> Difference:
            return Difference(zone, words, self.largest, doubt=doubt, is_numeric=False)

        if self.lone_nans:
            words = f"has NaN or Inf {among(self.lone_nans)}, and the CPU does not"
            return special(Zone.BEYOND, words)
        if self.lacking_infs:
            words = f"is finite {among(self.lacking_infs)} where the CPU has Inf"
            return special(Zone.BEYOND, words)
        if self.lacking_nans and not self.over_ceiling:
            words = f"has no NaN {among(self.lacking_nans)} where the CPU has NaN"
            return special(Zone.UNJUDGED, words, ", so the CPU may be the wrong side")
        if self.unsteady and not self.over_ceiling:
            words = f"differs {among(self.unsteady)}"
            return special(Zone.UNJUDGED, words, ", where rounding alone gives the CPU NaN or Inf")
        zone = Zone.BETWEEN if self.over_wide_floor else Zone.WITHIN
        zone = Zone.BEYOND if self.over_ceiling else zone
        if not self.reference.is_float:
            words = f"differs {among(self.differing)}"
            words += f", by up to {self.worst_gap[1]:.3g}" if tensor.dtype.kind in "iu" else ""
            return Difference(zone, words, self.largest)
        words = f"is off by up to {self.worst_gap[1]:.2g}"
        words += f" {among(self.over_floor)}" if self.over_floor else ""
        total = self.reference.rms_size * math.sqrt(tensor.size)
        relative_error = min(self.error / total, 1e300) if total else None
        found = Difference(zone, words, self.largest, relative_error)
        # The gain means nothing for an output that is zero but for rounding.
        gain = abs(self.gain) if self.far > _NEVER_GOOD_GAIN else 0
        return _with_excess(found, max(self.far / _NEVER_GOOD_ELEMENT, gain / _NEVER_GOOD_GAIN))


def _by_parts(found: Difference, reference: OutputReference, gaps: Gaps) -> Difference:
    sums, more = PartSums(reference.reference.shape), {}
    for _, expected, noise, gap in gaps:
        bounds, gap = reference.bounds(expected, noise), np.where(np.isinf(gap + noise), 0, gap)
        shares = np.where(gap > NEGLIGIBLE, gap / bounds.scale, 0)
        if reference.is_float:
            sized, unit = (bounds.size > 0) & ~bounds.vanishing, reference.rms_size or 1
            squares = {"gap": np.square(gap / unit), "size": np.square(bounds.size / unit)}
            more = {"sized": sized & (gap > NEGLIGIBLE), **squares}
        sums.add_piece(
            bounds.classes,
            count=np.ones(gap.size),
            noisy=bounds.noisy,
            strays=gap > bounds.floor,
            gross=gap > bounds.ceiling,
            far=np.square(np.minimum(shares, 1)) if reference.is_float else shares > _NEVER_GOOD,
            **more,
        )
    allowed, count = _FEW_STRAYS + _STRAY_SHARE * sums["noisy"], np.maximum(sums["count"], 1)
    crowding = float((sums["strays"] / allowed).max())
    if reference.noise.alternatives:
        # A stray index may be off by any amount, so it takes many near ties to allow one.
        crowding = max(crowding, sums["strays"][0] / (0.5 + _STRAY_INDEX_SHARE * sums["noisy"][0]))
    lost = crowding > 1 and sums["far"][0] > 0 and _is_lost(found, reference)
    if lost or (sums["gross"] > _GROSS_STRAYS * allowed).any():
        return replace(found, zone=Zone.BEYOND, doubt="")
    if crowding > 1:
        found = replace(found, zone=max(found.zone, Zone.BETWEEN))
    if reference.is_float:
        # The mean of a small part varies more, so it gets more room.
        by_scale = np.sqrt(sums["far"] / (count + 24)).max() / _NEVER_GOOD
        dense = sums.of_slices("sized") > 0.75 * np.maximum(sums.of_slices("count"), 4)
        relative_errors = np.sqrt(sums.of_slices("gap") / sums.of_slices("size"))
        by_size = relative_errors.max(initial=0, where=dense)
        return _with_excess(found, float(max(by_scale, by_size / _NEVER_GOOD_SLICE)))
    if found.zone is Zone.WITHIN and sums["far"][0] > _NEVER_GOOD * count[0]:
        return replace(found, zone=Zone.UNJUDGED, doubt=_NOISY)
    return found


def _is_lost(found: Difference, reference: OutputReference) -> bool:
    """Tell whether an output is far beyond its noise, as zeros under high ceilings may be."""
    error, noise = found.relative_error or 0, reference.noise
    return error > _NEVER_GOOD_ELEMENT and (
        error * reference.rms_size > _LOST_MARGIN * rms_size(noise.amplitude)
    )


def _with_excess(found: Difference, excess: float) -> Difference:
    """Keep a tensor from being good if `excess` is above 1, which no noise excuses."""
    if excess > 1 and found.zone is Zone.WITHIN:
        return replace(found, zone=Zone.UNJUDGED, doubt=_NOISY)
    return found
