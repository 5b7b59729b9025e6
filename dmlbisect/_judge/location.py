"""Where an output is wrong. It holds positions and sizes of errors, and no value."""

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
    error: float | None  # None for a NaN or Inf on one side alone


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
    actual: Tensor, truth: OutputReference, tolerance: Tolerance | None
) -> ErrorLocation:
    """For an output of the reference's shape and type that differs from it."""

    def beyond_noise() -> Iterator[Floats]:
        for given, expected, move, gap in truth.gaps(actual):
            wrong = gap > 0
            if tolerance and expected.dtype.kind in "fiub":
                wrong = tolerance.misfits(given, expected)
            elif wrong.any():
                wrong = gap > truth.bounds(expected, move).floor
            yield np.where(wrong, gap, 0)

    shape = truth.reference.shape
    # With no such element, it is wrong as a whole.
    found = _damage(beyond_noise(), shape) or _damage((p[-1] for p in truth.gaps(actual)), shape)
    assert found
    return found


def _damage(errors: Iterable[Floats], shape: tuple[int, ...]) -> ErrorLocation | None:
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
