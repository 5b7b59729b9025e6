"""How far a float output may be from the reference. docs/verdicts.md explains the numbers."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._model.model import Arithmetic
from .noise import Noise, distance, length
from .tensor import PIECE, Tensor, pieces

# GPUs approximate exp, sin and the like, and add in another order, far beyond one fp32 step.
_LEAST_RELATIVE = 2.0**-13
_LOCAL_MOVES, _OVERALL_MOVES = 8, 4
_LOCAL_CEILING, _OVERALL_CEILING = 0.1, 0.03
_FLOORS_IN_CEILING = 4

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Local:
    """For one piece. `usable` picks its elements, and the other arrays hold only those."""

    usable: NDArray[np.bool_]
    live: NDArray[np.bool_]  # the elements that set the scale
    size: Floats
    floor: Floats
    ceiling: Floats


@dataclass(frozen=True)
class Bounds:
    relative: float
    largest_live: float
    spread: float  # the RMS size
    common_move: float
    base: float  # the part of the floor that all elements share
    total: float  # the length of the live elements
    flushed: float  # the length of what a GPU may flush to zero
    overall_floor: float
    overall_ceiling: float

    def local(self, expected: NDArray[Any], move: Floats) -> Local:
        usable, size, move = usable_part(expected, move)
        with np.errstate(all="ignore"):
            floor = self.relative * size + self.base
            floor += _LOCAL_MOVES * np.maximum(move, self.common_move)
            ceiling = np.maximum(_LOCAL_CEILING * (size + self.spread), _FLOORS_IN_CEILING * floor)
        return Local(usable, size <= self.largest_live, size, floor, ceiling)


@dataclass(frozen=True)
class Truth:
    """One output of the reference, with all that others are judged by."""

    reference: Tensor
    noise: Noise
    arithmetic: Arithmetic

    @property
    def is_float(self) -> bool:
        return self.reference.dtype.kind == "f"

    def gaps(self, actual: Tensor) -> Iterator[tuple[NDArray[Any], NDArray[Any], Floats, Floats]]:
        """Piece by piece: `actual`, the reference, its moves, and the distance between the two."""
        for given, expected, move in pieces(actual, self.reference, self.noise.move):
            yield given, expected, move, distance(given, expected)

    def locals(self) -> Iterator[Local]:
        return (self.bounds.local(*pair) for pair in pieces(self.reference, self.noise.move))

    @cached_property
    def bounds(self) -> Bounds:
        def parts() -> Iterator[tuple[Floats, Floats]]:
            return (usable_part(*pair)[1:] for pair in pieces(self.reference, self.noise.move))

        # Masked logits and the like are huge and never move. They must not set the scale.
        moving = max((float(size[move > 0].max(initial=0)) for size, move in parts()), default=0)
        largest = 1000 * moving or math.inf
        total = moved = 0.0
        count = living = 0
        sizes, moves = _Median(self.reference.size), _Median(self.reference.size)
        for size, move in parts():
            live = size[size <= largest]
            total, moved = math.hypot(total, length(live)), math.hypot(moved, length(move))
            count, living = count + size.size, living + live.size
            sizes.add(live)
            moves.add(move)
        relative = max(_LEAST_RELATIVE, 2 * self.arithmetic.epsilon)
        smallest = float(np.finfo(self.reference.dtype).smallest_normal)
        flushed = smallest * math.sqrt(count)
        floor = relative * total + _OVERALL_MOVES * self.noise.norm + flushed
        return Bounds(
            relative=relative,
            largest_live=largest,
            spread=total / math.sqrt(living or 1),
            common_move=min(moves.value(), moved / math.sqrt(count or 1)),
            base=relative * sizes.value() + smallest,
            total=total,
            flushed=flushed,
            overall_floor=floor,
            overall_ceiling=max(_OVERALL_CEILING * total, _FLOORS_IN_CEILING * floor),
        )


def usable_part(expected: NDArray[Any], move: Floats) -> tuple[NDArray[np.bool_], Floats, Floats]:
    usable = np.isfinite(move) & np.isfinite(expected)
    return usable, np.abs(expected[usable], dtype=np.float64), move[usable]


class _Median:
    """Of the values above zero. For an output of over four pieces, of a fair sample of them."""

    def __init__(self, count: int) -> None:
        self._share, self._random = 4 * PIECE / (count or 1), np.random.default_rng(0)
        self._kept = [np.empty(0)]

    def add(self, values: Floats) -> None:
        above = values[values > 0]
        if self._share < 1 and above.size:
            above = self._random.choice(above, math.ceil(above.size * self._share))
        self._kept.append(above)

    def value(self) -> float:
        values = np.concatenate(self._kept)
        with np.errstate(all="ignore"):
            return float(np.median(values)) if values.size else 0.0
