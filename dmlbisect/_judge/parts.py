"""Splits an output into the parts that are judged separately: slices and size classes."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from .._formats.tensor import Floats
from .._model.inputs.arrays import Array

Labels = NDArray[np.intp]

_OCTAVES = range(-150, 130)  # These are the exponents of fp32.
CLASSES = len(_OCTAVES) + 1
# A class's centre is its geometric middle. Class 0 holds the zeros.
CENTRES: Floats = np.array([0, *(2.0 ** (octave - 0.5) for octave in _OCTAVES)])
_SMALLEST_SLICE = 8  # Slices with fewer elements than this are merged.
_MOST_SLICES = 4096  # The limit applies to each axis.


def size_class(sizes: Floats) -> Labels:
    """Return the class of each finite size. The sizes in one class are within a factor of two."""
    octave = np.clip(np.frexp(sizes)[1], _OCTAVES[0], _OCTAVES[-1])
    return np.where(sizes > 0, octave - _OCTAVES[0] + 1, 0).astype(np.intp)


class PartSums:
    """Adds up quantities over the whole output, each slice along each axis, and each size class."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._axes = [
            (math.prod(shape[axis + 1 :]), length, _thickness(length, math.prod(shape) // length))
            for axis, length in enumerate(shape)
            if length > 1
        ]
        self._sums: dict[str, Floats] = {}
        self._start = 0

    def add_piece(self, classes: Labels, **quantities: Array) -> None:
        groupings = list(self._groupings(classes))
        for name, values in quantities.items():
            sums = [np.bincount(labels, values, count) for labels, count in groupings]
            self._sums[name] = self._sums.get(name, 0) + np.concatenate([[values.sum()], *sums])
        self._start += classes.size

    def __getitem__(self, name: str) -> Floats:
        """Return one sum for each part. The first is that of the whole output."""
        return self._sums[name]

    def of_slices(self, name: str) -> Floats:
        return self._sums[name][1 + CLASSES :]

    def _groupings(self, classes: Labels) -> Iterator[tuple[Labels, int]]:
        yield classes, CLASSES
        positions = np.arange(self._start, self._start + classes.size)
        for stride, length, thickness in self._axes:
            yield positions // stride % length // thickness, math.ceil(length / thickness)


def _thickness(length: int, elements: int) -> int:
    return max(math.ceil(_SMALLEST_SLICE / max(elements, 1)), math.ceil(length / _MOST_SLICES))
