"""Where an output is wrong. It holds positions and sizes of errors, and no value."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._model.model import Arithmetic
from .bounds import bounds_of
from .compare import Tolerance
from .noise import Noise, distance

_WORST = 5


@dataclass(frozen=True)
class Spot:
    index: tuple[int, ...]
    error: float | None  # None for a NaN or Inf on one side alone


@dataclass(frozen=True)
class Span:
    """The positions along one axis that hold a wrong element."""

    first: int
    last: int
    count: int


@dataclass(frozen=True)
class Damage:
    count: int
    spans: tuple[Span, ...]
    worst: tuple[Spot, ...]


def find_damage(
    actual: NDArray[Any],
    reference: NDArray[Any],
    noise: Noise,
    arithmetic: Arithmetic,
    tolerance: Tolerance | None,
) -> Damage:
    """For two arrays of one shape and type that differ."""
    gap = distance(actual, reference).ravel()
    wrong = gap > 0
    if tolerance and reference.dtype.kind in "fiub":
        with np.errstate(all="ignore"):
            close = np.isclose(actual, reference, tolerance.rtol, tolerance.atol, equal_nan=True)
        wrong = ~np.ravel(close)
    elif reference.dtype.kind == "f":
        bounds = bounds_of(reference, noise, arithmetic)
        wrong[bounds.usable] = gap[bounds.usable] > bounds.floor
    if not wrong.any():  # it is wrong as a whole
        wrong = gap > 0
    mask, axes = wrong.reshape(reference.shape), range(reference.ndim)
    hit = [np.flatnonzero(mask.any(tuple(a for a in axes if a != axis))) for axis in axes]
    errors, spots = np.where(wrong, gap, 0), []
    for _ in range(min(_WORST, int(wrong.sum()))):
        at = errors.argmax()
        index = tuple(map(int, np.unravel_index(at, reference.shape)))
        spots.append(Spot(index, float(errors[at]) if np.isfinite(errors[at]) else None))
        errors[at] = 0
    spans = tuple(Span(int(each[0]), int(each[-1]), each.size) for each in hit)
    return Damage(int(wrong.sum()), spans, tuple(spots))
