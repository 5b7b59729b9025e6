"""Measures how much each element of an output changes when the model rounds differently."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from .._formats.tensor import Array, Floats, Tensor, open_tensor, pieces, write_pieces
from .parts import CLASSES, size_class

_FEWEST_DRAWS = 4
_LARGEST_HALF = 65504
_INDEX_JUMP = 0.1  # Integers that jump by this share of their RMS size are labels or indices.
_GUESSED_STEPS = 4
_LEAST_GUESS = 2.0**-16
_GUESSED_SHARE = 1 / 64  # A small element counts as this share of the output's RMS size.


@dataclass(frozen=True)
class Noise:
    # An element's amplitude is its RMS change if it is a float, and otherwise its largest change.
    # It is negative or Inf where a NaN or Inf appeared or disappeared.
    amplitude: Tensor
    size_move: float = 0  # the largest change in the number of elements
    # A size class's response is its RMS change when the inputs change.
    responses: Mapping[int, float] = field(default_factory=dict)
    alternatives: Sequence[Tensor] = ()  # the draws themselves, for labels and indices that flip

    def largest(self) -> float:
        return max((float(piece.max()) for (piece,) in pieces(self.amplitude)), default=0)


def measure_noise(
    reference: Tensor,
    draws: Iterable[Tensor | None],
    epsilon: float,
    nudged: Tensor | None = None,
    file: Path | None = None,
) -> Noise:
    """Measure the noise in `draws`, which holds each perturbed run's output or None.

    With too few draws, the noise is guessed from `epsilon`, the step of the model's coarsest type.
    `nudged` is the output for changed inputs. The amplitudes are written to `file` if it is given.
    """
    runs, shape = list(draws), reference.shape
    alike = [run for run in runs if run is not None and run.shape == shape]
    others = [run for run in runs if run is None or run.shape != shape]
    size_move = max((abs((0 if r is None else r.size) - reference.size) for r in others), default=0)
    is_float = reference.dtype.kind == "f"
    if is_float and len(alike) < _FEWEST_DRAWS:
        chunks = _guessed(reference, epsilon)
    else:
        combine = _rms if is_float else _largest
        chunks = (combine(expected, rest) for expected, *rest in pieces(reference, *alike))
    if file:
        write_pieces(file, shape, chunks)
    amplitude = open_tensor(file) if file else np.concatenate([[], *chunks]).reshape(shape)
    if is_float and nudged is not None and nudged.shape == shape:
        return Noise(amplitude, size_move, _responses(reference, nudged))
    flips = reference.dtype.kind in "iu" and _is_index(reference, amplitude, alike)
    return Noise(amplitude, size_move, alternatives=alike if flips else ())


def _is_index(reference: Tensor, amplitude: Tensor, draws: Sequence[Tensor]) -> bool:
    """Tell indices, which jump far or not at all, from numbers, which change in every draw."""
    largest, noisy, unchanged = 0.0, 0, 0
    for expected, noise, *others in pieces(reference, amplitude, *draws):
        largest, noisy = max(largest, noise.max()), noisy + int(np.count_nonzero(noise))
        unchanged += sum(int(((other == expected) & (noise > 0)).sum()) for other in others)
    jumps = largest > max(1, _INDEX_JUMP * rms_size(reference))
    return bool(jumps and 5 * unchanged > noisy * len(draws))


def sizes_of(values: Array) -> Floats:
    """Return the absolute values, with 0 for NaN, Inf and strings."""
    if values.dtype.kind not in "fiub":
        return np.zeros(values.size)
    with np.errstate(all="ignore"):
        sizes: Floats = np.abs(values.astype(np.float64))
    if not np.isfinite(sizes.max(initial=0)):
        sizes[~np.isfinite(sizes)] = 0
    return sizes


def rms_size(tensor: Tensor) -> float:
    total = math.hypot(*(length(sizes_of(piece)) for (piece,) in pieces(tensor)))
    return min(total, 1e300) / math.sqrt(tensor.size or 1)


def _rms(expected: Array, draws: Sequence[Array]) -> Floats:
    squares, finite = np.zeros(expected.size), np.zeros(expected.size)
    for draw in draws:
        gap = distance(draw, expected)
        finite += (usable := np.isfinite(gap))
        squares += np.square(np.minimum(gap, 1e150), where=usable, out=np.zeros(gap.size))
    rms = np.sqrt(squares / np.maximum(finite, 1))
    return np.where(finite == len(draws), rms, np.where(rms > 0, -rms, np.inf))


def _largest(expected: Array, draws: Sequence[Array]) -> Floats:
    return reduce(np.maximum, (distance(draw, expected) for draw in draws), np.zeros(expected.size))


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


def distance(a: Array, b: Array) -> Floats:
    """Return |a - b|. It is Inf where only one side is NaN or Inf, and 0 where both match."""
    if a.dtype.kind not in "fiub":
        return np.asarray(a != b, np.float64)
    with np.errstate(all="ignore"):
        gap: Floats = np.abs(np.subtract(a, b, dtype=np.float64))
    if a.dtype.kind != "f":
        return np.where(a == b, 0.0, np.maximum(gap, 1))  # float64 rounds large integers.
    if np.isfinite(gap).all():
        return gap
    if b.dtype == np.float16:  # An overflow may give the largest number, or Inf.
        a, b = (np.clip(each, -_LARGEST_HALF, _LARGEST_HALF) for each in (a, b))
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(same, 0.0, np.where(np.isnan(gap), np.inf, gap))


def length(values: Floats) -> float:
    """Return the Euclidean length of a vector, computed without overflow."""
    top = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    if not top:
        return 0.0
    shares = values / top
    return top * math.sqrt(np.einsum("i,i", shares, shares))


def smallest_step(dtype: np.dtype[Any]) -> float:
    """Return the least error that counts. Direct3D may flush fp32's subnormals, but not fp16's."""
    kind = np.finfo(dtype)
    return 2 * float(kind.smallest_subnormal) if kind.bits == 16 else float(kind.smallest_normal)
