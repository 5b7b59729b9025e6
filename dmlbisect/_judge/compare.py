"""Compares one output with the reference. docs/verdicts.md explains the numbers."""

import math
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .bounds import Floats, Truth
from .noise import length
from .tensor import Tensor, index_of, is_comparable

# An output that is further than this from the reference is not good, whatever the noise.
_NEVER_GOOD = 0.1


class Zone(IntEnum):
    WITHIN = 0  # under the floor
    BETWEEN = 1  # decided against other releases
    BLURRED = 2  # far off, but the reference itself is too unsteady to call that wrong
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
    score: float  # the error, in floors
    words: str  # completes the sentence "The output ..."
    max_abs_error: float | None = None
    relative_error: float | None = None

    @property
    def weight(self) -> tuple[Zone, float]:
        return self.zone, self.score


def compare(actual: Tensor | None, truth: Truth, tolerance: Tolerance | None = None) -> Difference:
    reference = truth.reference
    if actual is None or actual.shape != reference.shape:
        zone = Zone.BLURRED if truth.noise.shape_moves and not tolerance else Zone.BEYOND
        if actual is None:
            return Difference(zone, np.inf, "is missing")
        return Difference(zone, np.inf, f"has shape {[*actual.shape]}, not {[*reference.shape]}")
    if not is_comparable(actual, reference):
        return Difference(Zone.BEYOND, np.inf, f"has type {actual.dtype}, not {reference.dtype}")
    tally = _Floats(truth) if truth.is_float else _Exact(truth)
    tolerance = tolerance if reference.dtype.kind in "fiub" else None
    top, worst, start, largest, close = 0.0, 0, 0, 0.0, True
    with np.errstate(all="ignore"):
        for given, expected, move, gap in truth.gaps(actual):
            tally.add(expected, move, gap)
            if gap.max() > top:
                top, worst = gap.max(), start + int(gap.argmax())
            largest = max(largest, float(gap.max(initial=0, where=np.isfinite(gap))))
            close = close and not (tolerance and tolerance.misfits(given, expected).any())
            start += gap.size
    if not top:
        return Difference(Zone.WITHIN, 0, "is equal" if start else "is empty", 0.0, 0.0)
    found = tally.difference()
    if tolerance:
        found = replace(found, zone=Zone.WITHIN if close else Zone.BEYOND)
    # The values themselves stay out of this: it ends up in reports, and they may be private.
    place = f" (worst at {list(index_of(worst, reference.shape))})" if reference.shape else ""
    return replace(found, words=found.words + place, max_abs_error=largest)


@dataclass
class _Floats:
    truth: Truth
    strays: int = 0  # a NaN or Inf on one side alone
    unsteady: int = 0  # elements where the CPU is near NaN or Inf
    differs_there: bool = False
    largest: float = 0
    error: float = 0  # the length of the difference
    score: float = 0
    over_floor: int = 0
    over_ceiling: bool = False

    def add(self, expected: NDArray[Any], move: Floats, gap: Floats) -> None:
        shaky = np.isinf(move)
        self.strays += int(np.count_nonzero(np.isinf(gap) & ~shaky))
        self.unsteady += int(np.count_nonzero(shaky))
        self.differs_there |= bool(gap[shaky].any())
        if self.strays or not gap.any():
            return
        local = self.truth.bounds.local(expected, move)
        gap = gap[local.usable]
        self.largest = max(self.largest, float(gap.max(initial=0)))
        self.error = math.hypot(self.error, length(gap[local.live]))
        self.score = max(self.score, float((gap / local.floor).max(initial=0)))
        self.over_floor += int(np.count_nonzero(gap > local.floor))
        self.over_ceiling |= bool((gap > local.ceiling).any())

    def difference(self) -> Difference:
        count, error = self.truth.reference.size, self.error
        if self.strays:
            words = f"differs in NaN or Inf in {self.strays} of {count} elements"
            return Difference(Zone.BEYOND, np.inf, words)
        if self.unsteady > _NEVER_GOOD * count and self.differs_there:
            return Difference(Zone.BLURRED, np.inf, "differs where the CPU is near NaN or Inf")
        if not self.largest:
            return Difference(Zone.WITHIN, 0, "differs only where the CPU is near NaN or Inf")
        bounds = self.truth.bounds
        score = max(self.score, error / bounds.overall_floor)
        if self.over_ceiling or error > bounds.overall_ceiling:
            zone = Zone.BEYOND
        elif error > _NEVER_GOOD * bounds.total + bounds.flushed:
            zone = Zone.BLURRED
        else:
            zone = Zone.BETWEEN if score > 1 else Zone.WITHIN
        words = f"is off by up to {self.largest:.2g}"
        words += f" in {self.over_floor} of {count} elements" if self.over_floor else ""
        return Difference(zone, score, words, None, error / bounds.total if bounds.total else None)


@dataclass
class _Exact:
    """Integers, booleans and strings: equal, except where rounding upstream can tip them."""

    truth: Truth
    tipping: int = 0
    differing: int = 0
    strays: int = 0
    largest: float = 0

    def add(self, expected: NDArray[Any], move: Floats, gap: Floats) -> None:
        self.tipping += int(np.count_nonzero(move))
        self.differing += int(np.count_nonzero(gap))
        self.strays += int(np.count_nonzero((gap > 0) & (move == 0)))
        self.largest = max(self.largest, float(gap.max()))

    def difference(self) -> Difference:
        reference, arithmetic = self.truth.reference, self.truth.arithmetic
        # The shaken runs meet only some of the elements that can tip.
        allowed = 10 * self.tipping + (reference.size // 100_000 if arithmetic.epsilon else 0)
        eight_bits = reference.dtype.name in ("int8", "uint8")
        one_step = arithmetic.quantised and eight_bits and self.largest == 1
        if self.strays > allowed and not one_step:
            zone = Zone.BEYOND
        elif self.differing > _NEVER_GOOD * reference.size and not one_step:
            zone = Zone.BLURRED
        else:
            zone = Zone.BETWEEN if self.strays > self.tipping else Zone.WITHIN
        words = f"differs in {self.differing} of {reference.size} elements"
        return Difference(zone, self.strays / (self.tipping + 0.5), words)
