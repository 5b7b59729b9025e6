"""Computes how far each element may be from the reference. docs/judge.md has the reasons."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .._formats.tensor import Array, Floats, Tensor, pieces
from .noise import Noise, distance, rms_size, sizes_of, smallest_step
from .parts import CENTRES, CLASSES, Labels, size_class

Marks = NDArray[np.bool_]
Gaps = Iterator[tuple[Array, Array, Floats, Floats]]

_LEAST_RELATIVE = 2.0**-13
_FLOAT_MARGIN, _INTEGER_MARGIN = 4, 2
# A number that no draw has moved is not good if it is off by more steps, and this share of itself.
_STILL_STEPS, _STILL_SHARE = 2, 2.0**-9
_HIGH_QUANTILE = 0.9
_CEILING_SHARE = 0.02
# A GPU may use fewer bits than fp32 has. The floor of fp16 is already that of the worst GPU.
_MOST_FLOORS, _MOST_HALF_FLOORS = 64, 4
_TAIL_FLOORS = 4
# A node that rounds gives a float over this share of its size as noise. One with less noise is
# mostly an offset that was added exactly, and only the rest of it counts for its floor.
_USUAL_NOISE = 2.0**-19
_BASIC_STEPS, _LEAST_STEPS = 2, 8  # the noise of basic arithmetic, and the lowest floor
# Many floats sit on one offset if they spread by less than this share of their size.
_NARROW, _FEWEST_ON_OFFSET, _LEAST_SPREAD_STEPS = 2.0**-8, 16, 64


@dataclass(frozen=True)
class Bounds:
    """The bounds of each element in one piece of an output."""

    size: Floats
    noisy: Marks
    unsteady: Marks  # Rounding can turn the element into NaN or Inf, or back.
    classes: Labels
    floor: Floats
    # The draws miss some of an element's noise, so a few elements may exceed their own floor, up
    # to the floor of the noisier elements of their size.
    wide_floor: Floats
    scale: Floats  # the size of the values in the element's part of the output
    vanishing: Marks  # The element is zero but for rounding, so its size means nothing.
    ceiling: Floats  # the limit for many elements of one part
    wide_ceiling: Floats  # the limit for a single element


@dataclass(frozen=True)
class _Table:
    """Statistics of a float output. `scales` is indexed by noise class, the rest by size class."""

    usual_noise: Labels  # the class of the median noise
    high_noise: Floats
    rms_noise: Floats
    spreads: Floats  # how far the values lie from a common offset, or Inf if they have none
    responses: Floats  # how much changed inputs affect values that are zero but for rounding
    scales: Floats  # the RMS size of the elements in each noise class


@dataclass(frozen=True)
class OutputReference:
    """One output of the reference, with the noise that sets its tolerances."""

    reference: Tensor
    noise: Noise
    room: float = 1  # a factor on the noise of floats

    @property
    def is_float(self) -> bool:
        return self.reference.dtype.kind == "f"

    @property
    def _room(self) -> float:
        return self.room if self.is_float else 1

    @property
    def relative(self) -> float:
        """Return the share of a float's size that is added to its floor."""
        return max(_LEAST_RELATIVE, 2 * float(np.finfo(self.reference.dtype).eps))

    @cached_property
    def rms_size(self) -> float:
        return rms_size(self.reference)

    def gaps(self, actual: Tensor) -> Gaps:
        """Yield each piece of `actual`, of the reference, of its noise and of their distance."""
        tensors = actual, self.reference, self.noise.amplitude, *self.noise.alternatives
        for given, expected, noise, *others in pieces(*tensors):
            if others:  # An index may flip only to a value that it was seen to take.
                noise = noise * np.any([given == other for other in (expected, *others)], axis=0)
            yield given, expected, noise, distance(given, expected)

    def all_bounds(self) -> Iterator[Bounds]:
        return (self.bounds(*pair) for pair in pieces(self.reference, self.noise.amplitude))

    def bounds(self, expected: Array, amplitudes: Floats) -> Bounds:
        size, noise = sizes_of(expected), self._room * sizes_of(amplitudes)
        known = size, noise > 0, np.isinf(amplitudes) | (amplitudes < 0)
        if not self.is_float:
            return self._integer_bounds(known, noise)
        classes, table = size_class(size), self._table
        varying = self._without_offset(size, np.where(noise > 0, noise, table.rms_noise[classes]))
        base = self.relative * varying + smallest_step(expected.dtype)
        floor = base + _FLOAT_MARGIN * noise
        wide = np.maximum(floor, base + _FLOAT_MARGIN * table.high_noise[classes])
        # A zero that was cut off, as by Relu, shows less noise than the values around it have.
        own = np.where(size > 0, size_class(noise), 0)
        usual = table.scales[np.where(own > 0, own, table.usual_noise[classes])]
        responses = table.responses[classes]
        scale = np.minimum(np.maximum(size, np.maximum(usual, responses)), table.spreads[classes])
        ceilings = self._ceiling(floor, scale, 1), self._ceiling(wide, scale, 2)
        return Bounds(*known, classes, floor, wide, scale, responses > 0, *ceilings)

    def _without_offset(self, size: Floats, noise: Floats) -> Floats:
        """Return the part of each size that nodes have computed. With no noise, that is unknown."""
        step = size * float(np.finfo(self.reference.dtype).eps)
        computed = np.minimum(noise - _BASIC_STEPS * step, _USUAL_NOISE * size) / _USUAL_NOISE
        least = np.minimum(_LEAST_STEPS * step, self.relative * size) / self.relative
        return np.where(noise > 0, np.maximum(computed, least), size)

    def _integer_bounds(self, known: tuple[Floats, Marks, Marks], noise: Floats) -> Bounds:
        """Put all elements in one size class, since a label's or index's size means nothing."""
        floor = 0.5 + _INTEGER_MARGIN * noise
        wide, scale = (np.full(noise.size, n) for n in (self._widest_floor, self.rms_size))
        # A number with a few steps of noise must stay close, but a flipped index may be far off.
        far = np.maximum(wide, 4 * scale) if self.noise.alternatives else wide
        if not self.noise.alternatives:
            wide = np.where(
                noise > 0, wide, np.minimum(wide, _STILL_STEPS + _STILL_SHARE * known[0])
            )
        classes, vanishing = np.zeros(noise.size, np.intp), np.zeros(noise.size, bool)
        return Bounds(*known, classes, floor, wide, scale, vanishing, floor, far)

    @cached_property
    def _widest_floor(self) -> float:
        return 0.5 + _INTEGER_MARGIN * self.noise.largest()

    def _ceiling(self, floor: Floats, scale: Floats, fewest: int) -> Floats:
        """Return the ceiling, which is higher where noise nears the values and has long tails."""
        most = _MOST_HALF_FLOORS if self.reference.dtype == np.float16 else _MOST_FLOORS
        least = fewest + _TAIL_FLOORS * np.square(floor / np.maximum(scale, floor))
        usual = np.maximum(least * floor, np.minimum(_CEILING_SHARE * scale, most * floor))
        return np.asarray(np.maximum(usual, _CEILING_SHARE * self.rms_size * (2 * floor > scale)))

    @cached_property
    def _table(self) -> _Table:
        counts = np.zeros((CLASSES, CLASSES))  # Rows are size classes, and columns noise classes.
        moments = np.zeros((2, CLASSES))  # of the sizes in each class, as shares of its centre
        for expected, amplitudes in pieces(self.reference, self.noise.amplitude):
            classes = size_class(sizes := sizes_of(expected))
            pairs = classes * CLASSES + size_class(self._room * sizes_of(amplitudes))
            counts += np.bincount(pairs, minlength=counts.size).reshape(counts.shape)
            shares = np.minimum(sizes, 2 * CENTRES[-1]) / np.maximum(CENTRES[classes], CENTRES[1])
            moments += [np.bincount(classes, shares**power, CLASSES) for power in (1, 2)]
        members = np.maximum(counts.sum(axis=1), 1)
        rms_noise = np.sqrt(counts @ np.square(CENTRES) / members)
        spreads = self._spreads(members, moments / members)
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
        noise_alone = scales[usual] < np.minimum(2 * _FLOAT_MARGIN * CENTRES[high], responses)
        return _Table(usual, CENTRES[high], rms_noise, spreads, responses * noise_alone, scales)

    def _spreads(self, members: Floats, moments: Floats) -> Floats:
        """Return the standard deviation of each size class that sits on an offset, or else Inf."""
        spread = np.sqrt(np.maximum(moments[1] - np.square(moments[0]), 0))
        least = _LEAST_SPREAD_STEPS * float(np.finfo(self.reference.dtype).eps)
        narrow = (members >= _FEWEST_ON_OFFSET) & (spread < _NARROW) & (4 * spread > least)
        return np.where(narrow, np.maximum(spread, least) * CENTRES, np.inf)
