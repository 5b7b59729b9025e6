"""Locates an output's errors."""

from collections.abc import Iterable, Iterator

import numpy as np

from .._formats.difference import Tolerance
from .._formats.tensor import Floats, Tensor, index_of
from .._formats.wrong_output import ErrorLocation, Extent, Spot
from .bounds import OutputReference

_WORST = 5


def locate_errors(
    actual: Tensor, reference: OutputReference, tolerance: Tolerance | None
) -> ErrorLocation | None:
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
    return _locate(beyond_noise(), shape) or _locate(every_gap, shape)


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
