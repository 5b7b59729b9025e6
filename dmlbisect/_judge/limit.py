"""Reduces an output's tolerances to three numbers with which a script gives the same verdicts."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from .._formats.tensor import Tensor, pieces
from .._formats.wrong_output import Limit
from .bounds import OutputReference
from .noise import sizes_of

Tensors = Sequence[Tensor]
_LARGEST_RTOL = 0.15
_ROOM = 4  # This is the ratio sought between the errors that fail and those that pass.


def plain_limit(reference: OutputReference, good: Tensors, wrong: Tensors) -> Limit:
    """Return a limit that passes the noise and the `good` outputs, and fails the `wrong` ones."""
    if not reference.is_float:
        return _integer_limit(reference, good, wrong)
    # A larger rtol covers the noise of large values, so the atol can stay tight for small ones.
    tried: list[tuple[float, float, float]] = []
    rtol = reference.relative
    while rtol < _LARGEST_RTOL and not (tried and tried[-1][2] > _ROOM * tried[-1][1]):
        floors = (float((b.floor - rtol * b.size).max()) for b in reference.all_bounds())
        passing, failing = ([_excess(reference, t, rtol) for t in each] for each in (good, wrong))
        tried.append((rtol, *_room(passing, failing, max([*floors, 0]))))
        rtol *= 4
    rtol, low, high = max(tried, key=lambda each: min(each[2] / (each[1] or 1e-300), _ROOM))
    high = min(high, max(16 * low, 0.03 * reference.rms_size))
    atol = math.sqrt(low) * math.sqrt(high) if low else high / _ROOM
    unsteady = sum(int(np.count_nonzero(bounds.unsteady)) for bounds in reference.all_bounds())
    return Limit(rtol, float(f"{min(atol, 1e300):.3g}"), unsteady)


def _excess(reference: OutputReference, actual: Tensor, rtol: float) -> float:
    """Return the atol that `actual` needs beside `rtol`."""
    with np.errstate(all="ignore"):
        each = (
            np.where(np.isinf(noise) | (noise < 0), 0, gap - rtol * sizes_of(expected))
            for _, expected, noise, gap in reference.gaps(actual)
        )
        return float(max((piece.max(initial=0) for piece in each), default=0))


def _integer_limit(reference: OutputReference, good: Tensors, wrong: Tensors) -> Limit:
    """Return an atol if the noise is a step or two, and otherwise a count of differences."""
    passing, failing = ([_excess(reference, t, 0) for t in each] for each in (good, wrong))
    step = max(reference.noise.largest(), *passing, 0)
    if step and failing and min(failing) > step and reference.reference.dtype.kind in "iu":
        return Limit(0, step)

    def count(actual: Tensor) -> int:
        return sum(int(np.count_nonzero(gap)) for *_, gap in reference.gaps(actual))

    noisy = sum(int(np.count_nonzero(noise)) for (noise,) in pieces(reference.noise.amplitude))
    return Limit(0, 0, int(_room(map(count, good), map(count, wrong), noisy)[0]))


def _room(good: Iterable[float], wrong: Iterable[float], noise: float) -> tuple[float, float]:
    """Return the largest error that has to pass, and the smallest that has to fail."""
    passing, failing = max(good, default=0), min(wrong, default=math.inf)
    return max(passing, noise) if noise < failing else passing, failing
