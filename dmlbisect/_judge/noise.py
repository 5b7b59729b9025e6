"""How far each element of one output moves when the model makes other rounding errors."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .parts import CLASSES, Floats, size_class
from .tensor import Tensor, open_tensor, pieces, write_pieces

_FEWEST_DRAWS = 4
_INDEX_MOVE = 0.1  # integers that jump by this share of their RMS size are labels or indices
_GUESSED_STEPS = 4
_LEAST_GUESS = 2.0**-16
_GUESSED_SHARE = 1 / 64  # of the output's RMS size, which stands in for the size of a small element


@dataclass(frozen=True)
class Noise:
    # For each element, the RMS move of a float, or the largest move of anything else. It is
    # negative or Inf where a NaN or Inf came or went.
    move: Tensor
    size_move: float = 0  # the largest change in the number of elements
    # For each size class, the RMS move when the inputs really change.
    responses: Mapping[int, float] = field(default_factory=dict)
    gain: float = 1  # by which each move is multiplied
    alternatives: Sequence[Tensor] = ()  # the draws themselves, for labels and indices that flip


def measure_noise(
    reference: Tensor,
    draws: Iterable[Tensor | None],
    epsilon: float,
    nudged: Tensor | None = None,
    file: Path | None = None,
) -> Noise:
    """`draws` holds the same output of each perturbed run, or None where a run lacked it.

    With too few of them, the moves are guessed from `epsilon`, the step of the model's coarsest
    type. `nudged` is the output for inputs that were really changed. With a `file`, the moves are
    written there.
    """
    runs = list(draws)
    alike = [run for run in runs if run is not None and run.shape == reference.shape]
    others = [run for run in runs if run is None or run.shape != reference.shape]
    size_move = max((abs((0 if r is None else r.size) - reference.size) for r in others), default=0)
    is_float = reference.dtype.kind == "f"
    if is_float and len(alike) < _FEWEST_DRAWS:
        moves = _guessed(reference, epsilon)
    else:
        combine = _rms if is_float else _largest
        moves = (combine(expected, rest) for expected, *rest in pieces(reference, *alike))
    if file:
        write_pieces(file, reference.shape, moves)
    move = open_tensor(file) if file else np.concatenate([[], *moves]).reshape(reference.shape)
    if is_float and nudged is not None and nudged.shape == reference.shape:
        return Noise(move, size_move, _responses(reference, nudged))
    flips = reference.dtype.kind in "iu" and _is_index(reference, move, alike)
    return Noise(move, size_move, alternatives=alike if flips else ())


def _is_index(reference: Tensor, move: Tensor, draws: Sequence[Tensor]) -> bool:
    """A label or an index jumps far or not at all. A number that moves far moves in every draw."""
    largest, moving, unchanged = 0.0, 0, 0
    for expected, moves, *others in pieces(reference, move, *draws):
        largest, moving = max(largest, moves.max()), moving + int(np.count_nonzero(moves))
        unchanged += sum(int(((other == expected) & (moves > 0)).sum()) for other in others)
    jumps = largest > max(1, _INDEX_MOVE * rms_size(reference))
    return bool(jumps and 5 * unchanged > moving * len(draws))


def sizes_of(values: NDArray[Any]) -> Floats:
    """Return the absolute values, with 0 for NaN, Inf and strings."""
    if values.dtype.kind not in "fiub":
        return np.zeros(values.size)
    with np.errstate(all="ignore"):
        sizes: Floats = np.abs(values.astype(np.float64))
    sizes[~np.isfinite(sizes)] = 0
    return sizes


def rms_size(tensor: Tensor) -> float:
    total = math.hypot(*(length(sizes_of(piece)) for (piece,) in pieces(tensor)))
    return min(total, 1e300) / math.sqrt(tensor.size or 1)


def _rms(expected: NDArray[Any], draws: Sequence[NDArray[Any]]) -> Floats:
    squares, finite = np.zeros(expected.size), np.zeros(expected.size)
    for draw in draws:
        gap = distance(draw, expected)
        finite += (usable := np.isfinite(gap))
        squares += np.square(np.minimum(gap, 1e150), where=usable, out=np.zeros(gap.size))
    move = np.sqrt(squares / np.maximum(finite, 1))
    return np.where(finite == len(draws), move, np.where(move > 0, -move, np.inf))


def _largest(expected: NDArray[Any], draws: Sequence[NDArray[Any]]) -> Floats:
    move = np.zeros(expected.size)
    for draw in draws:
        np.maximum(move, distance(draw, expected), out=move)
    return move


def _guessed(reference: Tensor, epsilon: float) -> Iterator[Floats]:
    least, relative = _GUESSED_SHARE * rms_size(reference), max(epsilon, _LEAST_GUESS)
    for (expected,) in pieces(reference):
        yield _GUESSED_STEPS * relative * np.maximum(sizes_of(expected), least)


def _responses(reference: Tensor, nudged: Tensor) -> dict[int, float]:
    squares, counts = np.zeros(CLASSES), np.zeros(CLASSES)
    for expected, other in pieces(reference, nudged):
        classes, gap = size_class(sizes_of(expected)), sizes_of(distance(other, expected))
        squares += np.bincount(classes, np.square(np.minimum(gap, 1e150)), CLASSES)
        counts += np.bincount(classes, minlength=CLASSES)
    return {int(c): math.sqrt(squares[c] / counts[c]) for c in np.flatnonzero(squares)}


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


def length(values: NDArray[np.float64]) -> float:
    """The Euclidean length, without overflow."""
    top = float(np.abs(values).max(initial=0))
    return top * math.sqrt(np.square(values / top).sum()) if top else 0.0
