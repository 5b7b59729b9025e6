"""Three plain numbers that give a run's verdicts on one output, for a script to hold."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._model.model import Arithmetic
from .bounds import bounds_of
from .noise import Noise, distance


@dataclass(frozen=True)
class Limit:
    """An output is wrong if over `allowed` elements fail numpy.isclose with these tolerances."""

    rtol: float
    atol: float
    allowed: int = 0


def plain_limit(
    reference: NDArray[Any],
    noise: Noise,
    arithmetic: Arithmetic,
    good: Iterable[NDArray[Any]],
    wrong: Iterable[NDArray[Any]],
) -> Limit:
    """Above the noise and the `good` outputs, and below the `wrong` ones, with room both ways."""
    if reference.dtype.kind != "f":

        def count(actual: NDArray[Any]) -> int:
            return int(np.count_nonzero(actual != reference))

        tipping = int(np.count_nonzero(noise.move))
        return Limit(0, 0, int(_room(map(count, good), map(count, wrong), tipping)[0]))
    bounds = bounds_of(reference, noise, arithmetic)
    scaled = bounds.relative * bounds.size

    def excess(actual: NDArray[Any]) -> float:
        return float((distance(actual, reference).ravel()[bounds.usable] - scaled).max(initial=0))

    quiet = float((bounds.floor - scaled).max(initial=0))
    low, high = _room(map(excess, good), map(excess, wrong), quiet)
    high = min(high, max(float(bounds.ceiling.min(initial=1e300)), 4 * low))
    atol = math.sqrt(low) * math.sqrt(high) if low else high / 2
    unsteady = int(np.count_nonzero(np.isinf(noise.move)))
    return Limit(bounds.relative, float(f"{min(atol, 1e300):.3g}") if scaled.size else 0, unsteady)


def _room(good: Iterable[float], wrong: Iterable[float], noise: float) -> tuple[float, float]:
    """The most that has to pass, and the least that has to fail."""
    passing = max(good, default=0)
    failing = min((error for error in wrong if error > passing), default=math.inf)
    return max(passing, noise) if noise < failing else passing, failing
