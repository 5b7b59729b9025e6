"""How far one output of the reference moves under rounding-sized changes."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .tensor import Tensor, open_tensor, pieces, write_pieces


@dataclass(frozen=True)
class Noise:
    move: Tensor  # the largest of each element; Inf where a NaN or Inf came or went
    norm: float  # the largest Euclidean length of a whole move
    shape_moves: bool


def measure_noise(
    reference: Tensor, shaken: Iterable[Tensor | None], file: Path | None = None
) -> Noise:
    """`shaken` holds the same output of each shaken run, or None where a run lacked it.

    With a `file`, the moves are written there.
    """
    runs = list(shaken)
    alike = [run for run in runs if run is not None and run.shape == reference.shape]
    norms = [0.0] * len(alike)

    def moves() -> Iterator[NDArray[np.float64]]:
        for expected, *others in pieces(reference, *alike):
            move = np.zeros(expected.size)
            for number, other in enumerate(others):
                gap = distance(other, expected)
                np.maximum(move, gap, out=move)
                norms[number] = math.hypot(norms[number], length(gap[np.isfinite(gap)]))
            yield move

    if file:
        write_pieces(file, reference.shape, moves())
    move = open_tensor(file) if file else np.concatenate([[], *moves()]).reshape(reference.shape)
    norm = min(max(norms, default=0.0), 1e300)  # the log is JSON, which has no Infinity
    return Noise(move, norm, len(alike) < len(runs))


def distance(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.float64]:
    """|a - b|: 0 for the same NaN or Inf, Inf for a lone one, 1 or more for unequal integers."""
    if a.dtype.kind not in "fiub":
        return np.asarray(a != b, np.float64)
    with np.errstate(all="ignore"):
        gap: NDArray[np.float64] = np.abs(np.subtract(a, b, dtype=np.float64))
    if a.dtype.kind != "f":
        return np.where(a == b, 0.0, np.maximum(gap, 1))  # a float64 can't tell large ones apart
    if np.isfinite(gap).all():
        return gap
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(same, 0.0, np.where(np.isnan(gap), np.inf, gap))


def differs(other: Tensor | None, array: Tensor) -> bool:
    """Whether another run gave anything but `array`."""
    if other is None or other.shape != array.shape:
        return True
    return any(distance(*pair).any() for pair in pieces(other, array))


def length(values: NDArray[np.float64]) -> float:
    """The Euclidean length, without overflow."""
    top = float(np.abs(values).max(initial=0))
    return top * math.sqrt(np.square(values / top).sum()) if top else 0.0
