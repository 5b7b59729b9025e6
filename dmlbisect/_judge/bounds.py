"""How far a float output may be from the reference. docs/verdicts.md explains the numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._model.model import Arithmetic
from .noise import Noise, length

# GPUs approximate exp, sin and the like, and add in another order, far beyond one fp32 step.
_LEAST_RELATIVE = 2.0**-13
_LOCAL_MOVES, _OVERALL_MOVES = 8, 4
_LOCAL_CEILING, _OVERALL_CEILING = 0.1, 0.03
_FLOORS_IN_CEILING = 4


@dataclass(frozen=True)
class Bounds:
    """`usable` picks elements of the flattened output. The other arrays hold only those."""

    usable: NDArray[np.bool_]
    live: NDArray[np.bool_]  # the elements that set the scale
    size: NDArray[np.float64]
    relative: float
    floor: NDArray[np.float64]
    ceiling: NDArray[np.float64]
    total: float  # the length of the live elements
    flushed: float  # the length of what a GPU may flush to zero
    overall_floor: float
    overall_ceiling: float


def bounds_of(reference: NDArray[Any], noise: Noise, arithmetic: Arithmetic) -> Bounds:
    usable = np.isfinite(noise.move.ravel()) & np.isfinite(reference.ravel())
    move, size = noise.move.ravel()[usable], np.abs(reference.ravel()[usable].astype(np.float64))
    with np.errstate(all="ignore"):
        # Masked logits and the like are huge and never move. They must not set the scale.
        live = size <= 1000 * (size[move > 0].max(initial=0) or np.inf)
        total = length(size[live])
        spread = total / np.sqrt(np.count_nonzero(live) or 1)
        common_move = min(_median_above_zero(move), length(move) / np.sqrt(max(1, move.size)))
        relative = max(_LEAST_RELATIVE, 2 * arithmetic.epsilon)
        smallest = float(np.finfo(reference.dtype).smallest_normal)
        floor = relative * (size + _median_above_zero(size[live])) + smallest
        floor += _LOCAL_MOVES * np.maximum(move, common_move)
        ceiling = np.maximum(_LOCAL_CEILING * (size + spread), _FLOORS_IN_CEILING * floor)
    flushed = smallest * float(np.sqrt(size.size))
    overall_floor = relative * total + _OVERALL_MOVES * noise.norm + flushed
    overall_ceiling = max(_OVERALL_CEILING * total, _FLOORS_IN_CEILING * overall_floor)
    return Bounds(
        usable, live, size, relative, floor, ceiling, total, flushed, overall_floor, overall_ceiling
    )


def _median_above_zero(values: NDArray[np.float64]) -> float:
    above = values[values > 0]
    return float(np.median(above)) if above.size else 0.0
