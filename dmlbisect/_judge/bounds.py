"""How far each element of an output may be from the reference. docs/verdicts.md has the reasons."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .noise import Noise, distance, rms_size, sizes_of
from .parts import CENTRES, CLASSES, Floats, Labels, size_class
from .tensor import Tensor, pieces

Marks = NDArray[np.bool_]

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
    moving: Marks
    unsteady: Marks  # rounding can turn it into NaN or Inf, or the reverse
    classes: Labels
    floor: Floats
    # A few draws miss some of an element's noise. So a few elements may pass their own floor, up
    # to that of the noisier elements of their size.
    wide_floor: Floats
    scale: Floats  # the size of the values in its part of the output
    vanishing: Marks  # zero but for rounding, so that its size means nothing
    ceiling: Floats  # for many elements of one part
    wide_ceiling: Floats  # for one element alone


@dataclass(frozen=True)
class _Table:
    """What the elements of a float output have in common. All but `scales` go by size class."""

    usual_moves: Labels  # the class of the median move
    high_moves: Floats
    responses: Floats  # for values that are zero but for rounding: how far real changes move them
    scales: Floats  # by the class of the move: the RMS size of the elements with such a move


@dataclass(frozen=True)
class OutputReference:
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
        known = size, move > 0, np.isinf(moves) | (moves < 0)
        if not self.is_float:
            return self._integer_bounds(known, move)
        classes, table = size_class(size), self._table
        base = self.relative * size + _smallest_step(expected.dtype)
        floor = base + _FLOAT_MOVES * move
        wide = np.maximum(floor, base + _FLOAT_MOVES * table.high_moves[classes])
        # A zero that was cut off, as by Relu, shows less noise than the values around it have.
        own = np.where(size > 0, size_class(move), 0)
        usual = table.scales[np.where(own > 0, own, table.usual_moves[classes])]
        responses = table.responses[classes]
        scale = np.maximum(size, np.maximum(usual, responses))
        ceilings = self._ceiling(floor, scale, 1), self._ceiling(wide, scale, 2)
        return Bounds(*known, classes, floor, wide, scale, responses > 0, *ceilings)

    def _integer_bounds(self, known: tuple[Floats, Marks, Marks], move: Floats) -> Bounds:
        """The size of a label or an index means nothing, so all elements are in one class."""
        floor = 0.5 + _INTEGER_MOVES * move
        wide, scale = (np.full(move.size, n) for n in (self._widest_floor, self.rms_size))
        # A number that moves by a few steps may not go far. An index that flips may.
        far = np.maximum(wide, 4 * scale) if self.noise.alternatives else wide
        classes, vanishing = np.zeros(move.size, np.intp), np.zeros(move.size, bool)
        return Bounds(*known, classes, floor, wide, scale, vanishing, floor, far)

    @cached_property
    def _widest_floor(self) -> float:
        largest = max((float(move.max()) for (move,) in pieces(self.noise.move)), default=0)
        return 0.5 + _INTEGER_MOVES * self.noise.gain * largest

    def _ceiling(self, floor: Floats, scale: Floats, fewest: int) -> Floats:
        """Noise that comes near the size of the values is no longer linear, and has long tails."""
        most = _MOST_HALF_FLOORS if self.reference.dtype == np.float16 else _MOST_FLOORS
        least = fewest + _TAIL_FLOORS * np.square(floor / np.maximum(scale, floor))
        usual = np.maximum(least * floor, np.minimum(_CEILING_SHARE * scale, most * floor))
        return np.asarray(np.maximum(usual, _CEILING_SHARE * self.rms_size * (2 * floor > scale)))

    @cached_property
    def _table(self) -> _Table:
        counts = np.zeros((CLASSES, CLASSES))  # by the class of the size, and that of the move
        for expected, moves in pieces(self.reference, self.noise.move):
            pairs = size_class(sizes_of(expected)) * CLASSES
            pairs += size_class(self.noise.gain * sizes_of(moves))
            counts += np.bincount(pairs, minlength=counts.size).reshape(counts.shape)
        counts[:, 0] = 0
        # Elements with like noise were computed alike, whatever their place in the output.
        squares, number = (
            sliding_window_view(np.pad(sums, (1, 2)), 4).sum(axis=1)
            for sums in (np.square(CENTRES) @ counts, counts.sum(axis=0))
        )
        scales = np.sqrt(squares / np.maximum(number, 1)) * (np.arange(CLASSES) > 0)
        below = np.cumsum(counts, axis=1)
        usual, high = ((below >= q * below[:, -1:]).argmax(axis=1) for q in (0.5, _HIGH_QUANTILE))
        responses = np.array([self.noise.responses.get(row, 0) for row in range(CLASSES)])
        noise_alone = scales[usual] < np.minimum(2 * _FLOAT_MOVES * CENTRES[high], responses)
        return _Table(usual, CENTRES[high], responses * noise_alone, scales)


def _smallest_step(dtype: np.dtype[Any]) -> float:
    """Direct3D keeps the subnormal numbers of fp16, and may flush those of fp32 to zero."""
    kind = np.finfo(dtype)
    return 2 * float(kind.smallest_subnormal) if kind.bits == 16 else float(kind.smallest_normal)
