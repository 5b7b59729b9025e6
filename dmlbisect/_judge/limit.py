"""Three plain numbers that give a run's verdicts on one output, for a script to hold."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .bounds import Truth, usable_part
from .tensor import Tensor, pieces


@dataclass(frozen=True)
class Limit:
    """An output is wrong if over `allowed` elements fail numpy.isclose with these tolerances."""

    rtol: float
    atol: float
    allowed: int = 0


def plain_limit(truth: Truth, good: Iterable[Tensor], wrong: Iterable[Tensor]) -> Limit:
    """Above the noise and the `good` outputs, and below the `wrong` ones, with room both ways."""
    moves = (move for (move,) in pieces(truth.noise.move))
    if not truth.is_float:

        def count(actual: Tensor) -> int:
            return sum(int(np.count_nonzero(gap)) for *_, gap in truth.gaps(actual))

        tipping = sum(int(np.count_nonzero(move)) for move in moves)
        return Limit(0, 0, int(_room(map(count, good), map(count, wrong), tipping)[0]))
    relative = truth.bounds.relative

    def excess(actual: Tensor) -> float:
        most = 0.0
        for _, expected, move, gap in truth.gaps(actual):
            usable, size, _ = usable_part(expected, move)
            over = gap[usable] - relative * size
            most = max(most, float(over.max(initial=0)))
        return most

    quiet, ceiling = 0.0, math.inf
    for local in truth.locals():
        quiet = max(quiet, float((local.floor - relative * local.size).max(initial=0)))
        ceiling = min(ceiling, float(local.ceiling.min(initial=math.inf)))
    low, high = _room(map(excess, good), map(excess, wrong), quiet)
    high = min(high, max(min(ceiling, 1e300), 4 * low))
    atol = math.sqrt(low) * math.sqrt(high) if low else high / 2
    unsteady = sum(int(np.count_nonzero(np.isinf(move))) for move in moves)
    return Limit(relative, float(f"{min(atol, 1e300):.3g}") if quiet else 0, unsteady)


def _room(good: Iterable[float], wrong: Iterable[float], noise: float) -> tuple[float, float]:
    """The most that has to pass, and the least that has to fail."""
    passing = max(good, default=0)
    failing = min((error for error in wrong if error > passing), default=math.inf)
    return max(passing, noise) if noise < failing else passing, failing
