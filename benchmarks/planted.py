"""Faults that are planted in an output which DirectML got right."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Faults = Iterator[tuple[str, Array]]
_LEAST_CHANGE = 1e-3


def faults_in(array: Array, random: np.random.Generator) -> Faults:
    """Yield each kind of fault that changes an element of `array` by over 0.001."""
    if array.dtype.kind == "f" and np.isfinite(array).any():
        faults = [*_gross(array, random), *_quiet(array, random)]
    elif array.dtype.kind in "iu" and array.size > 1:
        faults = [*_in_integers(array, random)]
    else:
        return
    for kind, wrong in faults:
        if not np.allclose(wrong.astype(float), array, 0, _LEAST_CHANGE, equal_nan=True):
            yield kind, wrong


def _rms(values: Array) -> float:
    finite = values[np.isfinite(values)]
    return float(np.sqrt(np.mean(np.square(finite, dtype=float)))) if finite.size else 0.0


def _changed(array: Array, where: Any, values: Any) -> Array:
    result = array.copy()
    result[where] = values
    return result


def _gross(array: Array, random: np.random.Generator) -> Faults:
    at = np.unravel_index(random.integers(array.size), array.shape)
    yield "a zeroed row", _changed(array, at[:-1] if array.ndim > 1 else at, 0)
    if len(long := [axis for axis, length in enumerate(array.shape) if length > 1]) > 1:
        yield "a swapped axis", np.swapaxes(array, *long[-2:]).reshape(array.shape)
    yield "a 5% scale", np.asarray(array * array.dtype.type(1.05))
    yield "a NaN", _changed(array, at, np.nan)


def _quiet(array: Array, random: np.random.Generator) -> Faults:
    """The faults lie in the slice with the lowest values, such as a score or an unmasked logit."""
    slices: list[Any] = [
        (*[slice(None)] * axis, int(index))
        for axis, length in enumerate(array.shape)
        if length > 1 and array.size > length
        for index in random.permutation(length)[:200]
    ]
    visible = [where for where in slices if _rms(array[where]) > 10 * _LEAST_CHANGE]
    where = min(visible, key=lambda each: _rms(array[each]), default=(...,))
    part = np.asarray(array[where])
    size, at = _rms(part) or 1.0, np.unravel_index(random.integers(part.size), part.shape)
    noise = random.normal(size=part.shape)
    yield (
        "the lowest slice, off by 30% of its size",
        _changed(array, where, part + 0.3 * size * noise),
    )
    one = _changed(part, at, part[at] + max(size, abs(part[at])))
    yield "one element of the lowest slice, off by its size", _changed(array, where, one)


def _in_integers(array: Array, random: np.random.Generator) -> Faults:
    flat, count = array.reshape(-1), max(1, array.size // 100)
    start = int(random.integers(array.size - count + 1))
    garbage = random.integers(flat.min(), int(flat.max()) + 1, count)
    yield (
        "garbage in 1% of the integers",
        _changed(flat, slice(start, start + count), garbage).reshape(array.shape),
    )
    step = max(100, min(int(_rms(flat)), np.iinfo(array.dtype).max // 2))
    far = int(flat[start]) + (step if flat[start] < np.iinfo(array.dtype).max - step else -step)
    yield (
        "one integer off by 100 or its usual size",
        _changed(flat, start, far).reshape(array.shape),
    )
