"""Locates an output's errors. A location holds positions and error sizes, but no values."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from .bounds import OutputReference
from .compare import Tolerance
from .parts import Floats
from .tensor import Tensor, index_of

_WORST = 5


@dataclass(frozen=True)
class Spot:
    index: tuple[int, ...]
    error: float | None  # The error is None if only one side is NaN or Inf.


@dataclass(frozen=True)
class Extent:
    """The positions along one axis that hold a wrong element."""

    first: int
    last: int
    count: int


@dataclass(frozen=True)
class ErrorLocation:
    count: int
    spans: tuple[Extent, ...]
    worst: tuple[Spot, ...]


def locate_errors(
    actual: Tensor, reference: OutputReference, tolerance: Tolerance | None
) -> ErrorLocation:
    """Locate the errors of an output that differs from the reference in its values alone."""

    def beyond_noise() -> Iterator[Floats]:
        for given, expected, noise, gap in reference.gaps(actual):
            wrong = gap > 0
            if tolerance and expected.dtype.kind in "fiub":
                wrong = tolerance.misfits(given, expected)
            elif wrong.any():
                wrong = gap > reference.bounds(expected, noise).floor
            yield np.where(wrong, gap, 0)

    shape = reference.reference.shape
    # If no element is beyond the noise, the output is wrong as a whole, so every gap counts.
    every_gap = (gap for *_, gap in reference.gaps(actual))
    found = _locate(beyond_noise(), shape) or _locate(every_gap, shape)
    assert found
    return found


def _locate(errors: Iterable[Floats], shape: tuple[int, ...]) -> ErrorLocation | None:
    hit = [np.zeros(size, bool) for size in shape]
    worst: list[tuple[float, int]] = []
    count = start = 0
    for piece in errors:
        at = np.flatnonzero(piece)
        for marks, places in zip(hit, np.unravel_index(start + at, shape or (1,)), strict=False):
            marks[places] = True
        for _ in range(min(_WORST, at.size)):
            worst.append((-float(piece.max()), start + (top := int(piece.argmax()))))
            piece[top] = 0
        worst, count, start = sorted(worst)[:_WORST], count + at.size, start + piece.size
    spans = (Extent(int(m.argmax()), m.size - 1 - int(m[::-1].argmax()), int(m.sum())) for m in hit)
    spots = (Spot(index_of(at, shape), -size if np.isfinite(size) else None) for size, at in worst)
    return ErrorLocation(count, tuple(spans), tuple(spots)) if count else None
