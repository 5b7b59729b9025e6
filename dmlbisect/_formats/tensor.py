"""Reads outputs one piece at a time, so that memory use does not grow with their size."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from .._model.inputs.arrays import npy_header

Array = NDArray[Any]
Floats = NDArray[np.float64]

PIECE = 1 << 18  # elements


@dataclass(frozen=True)
class Stored:
    """An .npy file in C order. It is not memory-mapped, since Windows would then lock it."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)


Tensor = Array | Stored


def open_tensor(path: Path) -> Tensor:
    with path.open("rb") as file:
        shape, other_order, dtype = npy_header(file)
        if math.prod(shape) > PIECE and not other_order:
            return Stored(path, shape, dtype, file.tell())
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)


def part(tensor: Tensor, start: int, count: int) -> Array:
    """Return `count` elements of the flattened tensor, from `start` on."""
    if not isinstance(tensor, Stored):
        return tensor.reshape(-1)[start : start + count]
    offset = tensor.offset + start * tensor.dtype.itemsize
    return np.fromfile(tensor.path, tensor.dtype, min(count, tensor.size - start), offset=offset)


def pieces(*tensors: Tensor) -> Iterator[tuple[Array, ...]]:
    """Yield matching pieces of tensors that have the same size."""
    for start in range(0, tensors[0].size, PIECE):
        yield tuple(part(tensor, start, PIECE) for tensor in tensors)


def element(tensor: Tensor, index: tuple[int, ...]) -> Any:
    return part(tensor, int(np.ravel_multi_index(index, tensor.shape)) if index else 0, 1)[0]


def index_of(position: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(position, shape)))


def is_comparable(actual: Tensor, reference: Tensor) -> bool:
    """Return whether shape and type agree. Strings of any length count as one type."""
    strings = actual.dtype.kind == reference.dtype.kind == "U"
    return actual.shape == reference.shape and (strings or actual.dtype == reference.dtype)


def write_pieces(path: Path, shape: tuple[int, ...], floats: Iterator[Floats]) -> None:
    with path.open("wb") as file:
        npy.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": shape})
        file.writelines(piece.tobytes() for piece in floats)


def in_memory(tensor: Tensor) -> Array:
    return part(tensor, 0, tensor.size).reshape(tensor.shape)
