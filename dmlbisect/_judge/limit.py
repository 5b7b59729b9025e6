"""Three plain numbers that give a run's verdicts on one output, for a script to hold."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from .bounds import OutputReference
from .noise import sizes_of
from .tensor import Tensor, pieces

_LARGEST_RTOL = 0.15
_ROOM = 4  # between the most that has to pass and the least that has to fail


@dataclass(frozen=True)
class Limit:
    """An output is wrong if over `allowed` elements fail numpy.isclose with these tolerances."""

    rtol: float
    atol: float
    allowed: int = 0


def plain_limit(truth: OutputReference, good: Sequence[Tensor], wrong: Sequence[Tensor]) -> Limit:
    """Above the noise and the `good` outputs, and below the `wrong` ones, with room both ways."""
    if not truth.is_float:
        return _integer_limit(truth, good, wrong)
    # A larger rtol takes the noise of large values out of the atol, which small ones need tight.
    tried: list[tuple[float, float, float]] = []
    rtol = truth.relative
    while rtol < _LARGEST_RTOL and not (tried and tried[-1][2] > _ROOM * tried[-1][1]):
        quiet = max((float((b.floor - rtol * b.size).max()) for b in truth.all_bounds()), default=0)
        passing, failing = ([_excess(truth, t, rtol) for t in each] for each in (good, wrong))
        tried.append((rtol, *_room(passing, failing, max(quiet, 0))))
        rtol *= 4
    rtol, low, high = max(tried, key=lambda each: min(each[2] / (each[1] or 1e-300), _ROOM))
    high = min(high, max(16 * low, 0.03 * truth.rms_size))
    atol = math.sqrt(low) * math.sqrt(high) if low else high / _ROOM
    unsteady = sum(int(np.count_nonzero(bounds.unsteady)) for bounds in truth.all_bounds())
    return Limit(rtol, float(f"{min(atol, 1e300):.3g}"), unsteady)


def _excess(truth: OutputReference, actual: Tensor, rtol: float) -> float:
    """Return the atol that `actual` needs beside `rtol`."""
    with np.errstate(all="ignore"):
        each = (
            np.where(np.isinf(move) | (move < 0), 0, gap - rtol * sizes_of(expected)).max(initial=0)
            for _, expected, move, gap in truth.gaps(actual)
        )
        return float(max(each, default=0))


def _integer_limit(
    truth: OutputReference, good: Sequence[Tensor], wrong: Sequence[Tensor]
) -> Limit:
    """Numbers that move by a step or two get an atol. For the others, differences are counted."""
    largest = max((float(move.max()) for (move,) in pieces(truth.noise.move)), default=0)
    passing, failing = ([_excess(truth, t, 0) for t in each] for each in (good, wrong))
    step = max(largest, *passing, 0)
    if step and failing and min(failing) > step and truth.reference.dtype.kind in "iu":
        return Limit(0, step)

    def count(actual: Tensor) -> int:
        return sum(int(np.count_nonzero(gap)) for *_, gap in truth.gaps(actual))

    moving = sum(int(np.count_nonzero(move)) for (move,) in pieces(truth.noise.move))
    return Limit(0, 0, int(_room(map(count, good), map(count, wrong), moving)[0]))


def _room(good: Iterable[float], wrong: Iterable[float], noise: float) -> tuple[float, float]:
    """The most that has to pass, and the least that has to fail."""
    passing, failing = max(good, default=0), min(wrong, default=math.inf)
    return max(passing, noise) if noise < failing else passing, failing
