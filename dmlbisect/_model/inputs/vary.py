"""Draws inputs of other sizes and with extreme values, on which two models are compared."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from enum import Enum

import numpy as np

from .arrays import Array, Arrays

Axes = Mapping[str, Sequence[Hashable]]  # for each axis: None if it is fixed, or else its label
_MOST_ELEMENTS = 1 << 20  # An array grows no further than this, or than it was.
_SMALL = 12


class Extreme(Enum):
    NOT_FINITE, LARGE, SMALL, EMPTY = range(4)


def other_shapes(
    arrays: Arrays, axes: Axes, random: np.random.Generator, *, empty: bool = False
) -> dict[str, list[int]]:
    """Return shapes with some free axes at sizes from 1 to four times theirs, or with one at 0.

    Axes with one label keep one size. In some draws, so do all axes that had one size.
    """
    sizes = {
        label: size
        for name, labels in axes.items()
        for label, size in zip(labels, arrays[name].shape, strict=True)
        if label is not None
    }
    together = random.random() < 0.6
    groups = {label: size if together else label for label, size in sizes.items()}
    distinct = [*dict.fromkeys(groups.values())]
    chance = random.choice([0, 0.5, 1, 1])
    moved = {group for group in distinct if random.random() < chance}
    drawn = {groups[label]: _other_size(size, random) for label, size in sizes.items()}
    if distinct:
        moved.add(chosen := distinct[random.integers(len(distinct))])
        drawn[chosen] = 0 if empty else drawn[chosen]
    new = {label: drawn[g] if g in moved else sizes[label] for label, g in groups.items()}

    def shape_of(name: str) -> list[int]:
        pairs = zip(axes.get(name, [None] * arrays[name].ndim), arrays[name].shape, strict=True)
        return [size if label is None else new[label] for label, size in pairs]

    while any(math.prod(shape_of(n)) > max(a.size, _MOST_ELEMENTS) for n, a in arrays.items()):
        new = {label: min(size, max(sizes[label], size // 2)) for label, size in new.items()}
    return {name: shape_of(name) for name in arrays}


def _other_size(size: int, random: np.random.Generator) -> int:
    """Draw a size: often a small one, for its special cases, or a near one, as likely valid."""
    top = 4 * max(size, 3)
    small, any_size, step = random.integers([1, 1, -3], [min(top, _SMALL) + 1, top + 1, 4])
    return max(1, int(random.choice([1, small, any_size, size + step, size * 2])))


def values_like(array: Array, shape: Sequence[int], random: np.random.Generator) -> Array:
    """Draw values that are as likely to be valid as those of `array`, with no two rows alike."""
    if array.dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.5)
    if not array.size:
        is_float = array.dtype.kind == "f"
        return np.asarray(random.normal(size=shape) if is_float else np.zeros(shape), array.dtype)
    places = (np.arange(new) % old for new, old in zip(shape, array.shape, strict=True))
    repeated = np.asarray(array[np.ix_(*places)])
    if array.dtype.kind not in "fiu" or random.random() < 0.25:
        return repeated
    if array.dtype.kind == "f":
        finite = np.abs(array[np.isfinite(array)], dtype=float)
        spread = random.choice([0.1, 1]) * (finite.mean() if finite.any() else 1)
        with np.errstate(over="ignore"):
            return np.asarray(repeated + spread * random.normal(size=shape), array.dtype)
    return np.asarray(random.integers(array.min(), array.max(), shape, array.dtype, endpoint=True))


def with_extremes(
    arrays: Arrays, names: Collection[str], extreme: Extreme, random: np.random.Generator
) -> Arrays:
    """Put extreme values into some or all elements of one or all of the arrays `names`."""
    found, share = dict(arrays), random.choice([0.05, 0.3, 1])
    fitting = [name for name in names if len(_extremes(arrays[name].dtype, extreme))]
    one = fitting[random.integers(len(fitting))] if fitting and random.random() < 0.6 else None
    for name in fitting if one is None else [one]:
        array = arrays[name]
        values = random.choice(_extremes(array.dtype, extreme), array.shape)
        marks = np.asarray(random.random(array.shape) < share)
        marks.flat[: min(1, array.size)] = True
        found[name] = np.asarray(np.where(marks, values, array), array.dtype)
    return found


def _extremes(dtype: np.dtype[np.generic], extreme: Extreme) -> Array:
    if dtype.kind == "f":
        limits = np.finfo(dtype.name)
        top, tiny = float(limits.max), float(limits.smallest_normal)
        sizes = {
            Extreme.NOT_FINITE: [np.nan, np.inf],
            Extreme.LARGE: [top, top / 3, 4 * math.sqrt(top)],
            Extreme.SMALL: [0, tiny, tiny / 8, math.sqrt(tiny) / 4],
        }.get(extreme, [])
        return np.array([*sizes, *np.negative(sizes)], dtype)
    if dtype.kind in "iu" and extreme is Extreme.LARGE:
        whole = np.iinfo(dtype.name)
        return np.array([whole.min, whole.min + 1, whole.max // 3, whole.max - 1, whole.max], dtype)
    return np.array([], dtype)
