"""How far each element of an output may be from the reference. docs/verdicts.md has the reasons."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .noise import Noise, distance, rms_size, sizes_of
from .parts import CENTRES, CLASSES, Floats, Labels, size_class
from .tensor import Tensor, pieces

_LEAST_RELATIVE = 2.0**-13
_FLOAT_MOVES, _INTEGER_MOVES = 4, 2
_HIGH_QUANTILE = 0.9
_CEILING_SHARE = 0.02
# A GPU may use fewer bits than fp32 has. The floor of fp16 is already that of the worst GPU.
_MOST_FLOORS, _MOST_HALF_FLOORS = 64, 4
_TAIL_FLOORS = 4


@dataclass(frozen=True)
class Bounds:
    """The bounds of each element in one piece of an output."""

    size: Floats
    classes: Labels
    moving: NDArray[np.bool_]
    unsteady: NDArray[np.bool_]  # rounding can turn it into NaN or Inf, or the reverse
    floor: Floats
    # A few draws miss some of an element's noise. So a few elements may pass their own floor, up
    # to that of the noisier elements of their size.
    wide_floor: Floats
    scale: Floats  # the size of the values in its part of the output
    vanishing: NDArray[np.bool_]  # zero but for rounding, so that its size means nothing
    ceiling: Floats  # for many elements of one part
    wide_ceiling: Floats  # for one element alone


@dataclass(frozen=True)
class Truth:
    """One output of the reference, with all that others are judged by."""

    reference: Tensor
    noise: Noise

    @property
    def is_float(self) -> bool:
        return self.reference.dtype.kind == "f"

    @property
    def relative(self) -> float:
        """The part of a float's floor that grows with its size."""
        return max(_LEAST_RELATIVE, 2 * float(np.finfo(self.reference.dtype).eps))

    @cached_property
    def rms_size(self) -> float:
        return rms_size(self.reference)

    def gaps(self, actual: Tensor) -> Iterator[tuple[NDArray[Any], NDArray[Any], Floats, Floats]]:
        """Piece by piece: `actual`, the reference, its moves, and the distance between the two."""
        tensors = actual, self.reference, self.noise.move, *self.noise.alternatives
        for given, expected, move, *others in pieces(*tensors):
            if others:  # An index may flip only to a value that it was seen to take.
                move = move * np.any([given == other for other in (expected, *others)], axis=0)
            yield given, expected, move, distance(given, expected)

    def all_bounds(self) -> Iterator[Bounds]:
        return (self.bounds(*pair) for pair in pieces(self.reference, self.noise.move))

    def bounds(self, expected: NDArray[Any], moves: Floats) -> Bounds:
        size, move = sizes_of(expected), self.noise.gain * sizes_of(moves)
        unsteady, (high_moves, scales, vanishing) = np.isinf(moves) | (moves < 0), self._by_class
        if self.is_float:
            classes, count = size_class(size), _FLOAT_MOVES
            base = self.relative * size + _smallest_step(expected.dtype)
        else:  # The size of a label or an index means nothing.
            classes, count = np.zeros(size.size, np.intp), _INTEGER_MOVES
            base = np.full(size.size, 0.5)
        floor, wide = (
            base + count * each for each in (move, np.maximum(move, high_moves[classes]))
        )
        if self.is_float:
            scale = np.maximum(size, scales[classes])
            ceilings = self._ceiling(floor, scale, 1), self._ceiling(wide, scale, 2)
        else:
            scale = scales[classes]
            # A number that moves by a few steps may not go far. An index that flips may.
            ceilings = floor, np.maximum(wide, 4 * scale) if self.noise.alternatives else wide
        return Bounds(
            size, classes, move > 0, unsteady, floor, wide, scale, vanishing[classes], *ceilings
        )

    def _ceiling(self, floor: Floats, scale: Floats, fewest: int) -> Floats:
        """Noise that comes near the size of the values is no longer linear, and has long tails."""
        most = _MOST_HALF_FLOORS if self.reference.dtype == np.float16 else _MOST_FLOORS
        least = fewest + _TAIL_FLOORS * np.square(floor / np.maximum(scale, floor))
        usual = np.maximum(least * floor, np.minimum(_CEILING_SHARE * scale, most * floor))
        return np.asarray(np.maximum(usual, _CEILING_SHARE * self.rms_size * (2 * floor > scale)))

    @cached_property
    def _by_class(self) -> tuple[Floats, Floats, NDArray[np.bool_]]:
        """For each size class: a high move, the scale of its part, and whether it vanishes."""
        if not self.is_float:
            largest = max((move.max() for (move,) in pieces(self.noise.move)), default=0)
            return np.array([largest]), np.array([self.rms_size]), np.array([False])
        counts = np.zeros((CLASSES, CLASSES))  # by the class of the size, and that of the move
        for expected, moves in pieces(self.reference, self.noise.move):
            pairs = size_class(sizes_of(expected)) * CLASSES
            pairs += size_class(self.noise.gain * sizes_of(moves))
            counts += np.bincount(pairs, minlength=counts.size).reshape(counts.shape)
        counts[:, 0] = 0
        high_moves, scales = np.zeros(CLASSES), np.zeros(CLASSES)
        for row in np.flatnonzero(counts.any(axis=1)):
            shares = np.cumsum(counts[row]) / counts[row].sum()
            usual, high = np.searchsorted(shares, [0.5, _HIGH_QUANTILE])
            # Elements with the same noise were computed alike, whatever their place in the output.
            alike = counts[:, max(usual - 1, 0) : usual + 3].sum(axis=1)
            high_moves[row] = CENTRES[high]
            scales[row] = np.sqrt(np.average(np.square(CENTRES), weights=alike))
        responses = np.array([self.noise.responses.get(row, 0) for row in range(CLASSES)])
        vanishing = (scales < 2 * _FLOAT_MOVES * high_moves) & (responses > scales)
        return high_moves, np.where(vanishing, responses, scales), vanishing


def _smallest_step(dtype: np.dtype[Any]) -> float:
    """Direct3D keeps the subnormal numbers of fp16, and may flush those of fp32 to zero."""
    kind = np.finfo(dtype)
    return 2 * float(kind.smallest_subnormal) if kind.bits == 16 else float(kind.smallest_normal)
