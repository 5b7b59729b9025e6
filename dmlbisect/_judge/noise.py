"""How far one output of the reference moves under rounding-sized changes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Noise:
    move: NDArray[np.float64]  # the largest of each element; Inf where a NaN or Inf came or went
    norm: float  # the largest Euclidean length of a whole move
    shape_moves: bool


def measure_noise(reference: NDArray[Any], shaken: Iterable[NDArray[Any] | None]) -> Noise:
    """`shaken` holds the same output of each shaken run, or None where a run lacked it."""
    move, norm, shape_moves = np.zeros(reference.shape), 0.0, False
    for other in shaken:
        if other is None or other.shape != reference.shape:
            shape_moves = True
            continue
        gap = distance(other, reference)
        move = np.asarray(np.maximum(move, gap))
        norm = max(norm, length(gap[np.isfinite(gap)]))
    return Noise(move, min(norm, 1e300), shape_moves)  # the log is JSON, which has no Infinity


def distance(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.float64]:
    """|a - b|: 0 for the same NaN or Inf, Inf for a lone one, 1 or more for unequal integers."""
    if a.dtype.kind not in "fiub":
        return np.asarray(a != b, np.float64)
    with np.errstate(all="ignore"):
        gap = np.abs(a.astype(np.float64) - b.astype(np.float64))
    if a.dtype.kind != "f":
        return np.where(a == b, 0.0, np.maximum(gap, 1))  # a float64 can't tell large ones apart
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(same, 0.0, np.where(np.isnan(gap), np.inf, gap))


def differs(other: NDArray[Any] | None, array: NDArray[Any]) -> bool:
    """Whether another run gave anything but `array`."""
    return other is None or other.shape != array.shape or bool(distance(other, array).any())


def length(values: NDArray[np.float64]) -> float:
    """The Euclidean length, without overflow."""
    top = float(np.abs(values).max(initial=0))
    return top * float(np.linalg.norm(values / top)) if top else 0.0
