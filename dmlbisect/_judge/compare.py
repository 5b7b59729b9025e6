"""Compares one output with the reference. docs/verdicts.md explains the numbers."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._model.model import Arithmetic
from .bounds import bounds_of
from .noise import Noise, distance, length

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


@dataclass(frozen=True)
class Difference:
    zone: Zone
    score: float  # the error, in floors
    words: str  # completes the sentence "The output ..."
    max_abs_error: float | None = None
    relative_error: float | None = None


def compare(
    actual: NDArray[Any] | None,
    reference: NDArray[Any],
    noise: Noise,
    arithmetic: Arithmetic,
    tolerance: Tolerance | None = None,
) -> Difference:
    if actual is None or actual.shape != reference.shape:
        zone = Zone.BLURRED if noise.shape_moves and not tolerance else Zone.BEYOND
        if actual is None:
            return Difference(zone, np.inf, "is missing")
        return Difference(zone, np.inf, f"has shape {[*actual.shape]}, not {[*reference.shape]}")
    if actual.dtype != reference.dtype and {actual.dtype.kind, reference.dtype.kind} != {"U"}:
        return Difference(Zone.BEYOND, np.inf, f"has type {actual.dtype}, not {reference.dtype}")
    gap = distance(actual, reference)
    if not gap.any():
        return Difference(Zone.WITHIN, 0, "is equal" if gap.size else "is empty", 0.0, 0.0)
    with np.errstate(all="ignore"):
        if reference.dtype.kind == "f":
            found = _floats(gap.ravel(), reference, noise, arithmetic)
        else:
            found = _exact(gap.ravel(), reference, noise, arithmetic)
        if tolerance and reference.dtype.kind in "fiub":
            close = np.allclose(actual, reference, tolerance.rtol, tolerance.atol, equal_nan=True)
            found = replace(found, zone=Zone.WITHIN if close else Zone.BEYOND)
    worst = np.unravel_index(gap.argmax(), gap.shape)
    place = f" (worst at {[int(i) for i in worst]})" if worst else ""
    # The values themselves stay out of this: it ends up in reports, and they may be private.
    largest = float(gap[np.isfinite(gap)].max(initial=0))
    return replace(found, words=found.words + place, max_abs_error=largest)


def _floats(
    gap: NDArray[np.float64], reference: NDArray[Any], noise: Noise, arithmetic: Arithmetic
) -> Difference:
    steady = np.isfinite(noise.move.ravel())
    if strays := np.count_nonzero(np.isinf(gap) & steady):
        words = f"differs in NaN or Inf in {strays} of {gap.size} elements"
        return Difference(Zone.BEYOND, np.inf, words)
    if np.count_nonzero(~steady) > _NEVER_GOOD * gap.size and gap[~steady].any():
        return Difference(Zone.BLURRED, np.inf, "differs where the CPU is near NaN or Inf")
    bounds = bounds_of(reference, noise, arithmetic)
    gap = gap[bounds.usable]
    if not gap.any():
        return Difference(Zone.WITHIN, 0, "differs only where the CPU is near NaN or Inf")
    error, total = length(gap[bounds.live]), bounds.total
    score = max(float((gap / bounds.floor).max()), error / bounds.overall_floor)
    if (gap > bounds.ceiling).any() or error > bounds.overall_ceiling:
        zone = Zone.BEYOND
    elif error > _NEVER_GOOD * total + bounds.flushed:
        zone = Zone.BLURRED
    else:
        zone = Zone.BETWEEN if score > 1 else Zone.WITHIN
    words = f"is off by up to {gap.max():.2g}"
    if over := np.count_nonzero(gap > bounds.floor):
        words += f" in {over} of {reference.size} elements"
    return Difference(zone, score, words, relative_error=error / total if total else None)


def _exact(
    gap: NDArray[np.float64], reference: NDArray[Any], noise: Noise, arithmetic: Arithmetic
) -> Difference:
    """Integers, booleans and strings: equal, except where rounding upstream can tip them."""
    unsteady = noise.move.ravel() > 0
    tipping, differing = np.count_nonzero(unsteady), np.count_nonzero(gap)
    strays = np.count_nonzero((gap > 0) & ~unsteady)
    # The shaken runs meet only some of the elements that can tip.
    allowed = 10 * tipping + (gap.size // 100_000 if arithmetic.epsilon else 0)
    one_step = arithmetic.quantised and reference.dtype.name in ("int8", "uint8") and gap.max() == 1
    if strays > allowed and not one_step:
        zone = Zone.BEYOND
    elif differing > _NEVER_GOOD * gap.size and not one_step:
        zone = Zone.BLURRED
    else:
        zone = Zone.BETWEEN if strays > tipping else Zone.WITHIN
    words = f"differs in {differing} of {gap.size} elements"
    return Difference(zone, float(strays / (tipping + 0.5)), words)
