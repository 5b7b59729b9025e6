"""Compares two tensors at NumPy's speed, with no noise or with one draw of it.

This settles the plain cases: a close match, a gross error, and a tolerance that the user gave.
docs/judge.md explains the numbers.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._formats.difference import Difference, Tolerance, Zone
from .._formats.tensor import PIECE, Array, Tensor, index_of, is_comparable, part, pieces
from .closeness import SAME, Closeness
from .noise import distance, length, sizes_of, smallest_step

_SLICE_ROOM, _ELEMENT_ROOM = 2, 8  # These may be off by so many times more than the whole.
_TAIL_ROOM = 64  # So may an element beside the plain allowance, which knows no cancelling sums.
_SMALLEST_SLICE = 8
_MOST_NOISE = 2.0**-5  # One draw excuses no larger share of the values.
_MASK = 32  # A value that is so many times larger than the small ones sets no scale for them.
_NARROW = 64  # Values that spread by less than this part of their size sit on an offset.
_SAMPLE, _POSITIVE_SHARE = 2048, 1 / 8
# A gross error is so many times the allowance, in this share of the elements of a tensor.
_GROSS, _GROSS_SHARE, _FEWEST_ELEMENTS = 16, 0.02, 8
_LARGEST = 1e300  # JSON has no Infinity.


def is_close(
    actual: Tensor | None,
    expected: Tensor,
    closeness: Closeness,
    draw: Tensor | None = None,
    times: float = 1,
) -> bool:
    """Tell whether the whole, each slice and each element are within the allowance.

    A `draw` is the same tensor from a run that rounded otherwise. So many `times` its error is
    allowed too.
    """
    if actual is None or not is_comparable(actual, expected):
        return False
    if expected.dtype.kind != "f":
        return _has_few_flips(actual, expected, closeness.flips)
    draws = [draw] if draw is not None and draw.shape == expected.shape else []
    with np.errstate(all="ignore"):
        for given, wanted, *drawn in _blocks(actual, expected, *draws):
            if _are_identical(given, wanted):
                continue
            errors, *noises = _relative_errors(wanted, closeness.floats, given, *drawn)
            noise = times * np.minimum(_usual_noise(noises[0]), _MOST_NOISE) if noises else 0
            if not (errors <= _TAIL_ROOM * closeness.floats + _ELEMENT_ROOM * noise).all():
                return False
            if not _is_small_everywhere(errors / (closeness.floats + noise)):
                return False
    return True


def error_and_allowance(
    actual: Tensor | None, expected: Tensor, closeness: Closeness, draw: Tensor | None = None
) -> tuple[float | None, float]:
    """Return the two RMS shares that `is_close` compares for the whole.

    For integers they are shares of the elements. NaN, Inf or another shape give no error.
    """
    is_float, count = expected.dtype.kind == "f", max(expected.size, 1)
    least = closeness.floats if is_float else closeness.flips
    if actual is None or not is_comparable(actual, expected):
        return None, least
    if not is_float:
        return sum(
            int(np.count_nonzero(a != b)) for a, b in pieces(actual, expected)
        ) / count, least
    draws = [draw] if draw is not None and draw.shape == expected.shape else []
    error = noise = 0.0
    with np.errstate(all="ignore"):
        for given, wanted, *drawn in _blocks(actual, expected, *draws):
            errors, *noises = _relative_errors(wanted, least, given, *drawn)
            error += float(np.square(errors, dtype=np.float64).sum())
            for each in noises:
                usual = np.minimum(_usual_noise(each), _MOST_NOISE)
                noise += float(np.square(usual).mean()) * each.size
    allowance = least + math.sqrt(noise / count)
    return math.sqrt(error / count) if math.isfinite(error) else None, allowance


def is_gross(actual: Tensor | None, expected: Tensor, closeness: Closeness, draw: Tensor) -> bool:
    """Tell whether many elements are so far beyond one draw that no further draw could matter."""
    if draw.shape != expected.shape:
        return False
    if actual is None or not is_comparable(actual, expected):
        return True
    if expected.dtype.kind != "f" or expected.size < _FEWEST_ELEMENTS:
        return False
    count = 0
    with np.errstate(all="ignore"):
        for given, wanted, drawn in _blocks(actual, expected, draw):
            if _are_identical(given, wanted):
                continue
            errors, noise = _relative_errors(wanted, closeness.floats, given, drawn)
            allowance = closeness.floats + np.maximum(noise, _usual_noise(noise))
            is_far = errors > np.maximum(_GROSS * allowance, closeness.least_gross)
            count += int(np.count_nonzero(is_far & ~np.isnan(wanted)))
    return count > max(_GROSS_SHARE * expected.size, 2)


def by_tolerance(actual: Tensor | None, expected: Tensor, tolerance: Tolerance) -> Difference:
    """Judge as numpy.allclose does, with NaN equal to NaN."""
    if actual is None or not is_comparable(actual, expected):
        return described(actual, expected, Zone.BEYOND)
    is_number = expected.dtype.kind in "fiub"
    count = 0
    for given, wanted in pieces(actual, expected):
        misfits = tolerance.misfits(given, wanted) if is_number else given != wanted
        count += int(np.count_nonzero(misfits))
    return described(actual, expected, Zone.BEYOND if count else Zone.WITHIN, count)


def described(
    actual: Tensor | None, expected: Tensor, zone: Zone, misfits: int | None = None
) -> Difference:
    """Put into words a difference whose zone is known. Without `misfits`, large errors count."""
    if actual is None or not is_comparable(actual, expected):
        return Difference(zone, unlike_words(actual, expected), is_numeric=False)
    totals = _Totals()
    with np.errstate(all="ignore"):
        for given, wanted in pieces(actual, expected):
            totals.add(given, wanted)
    if not totals.differing:
        return Difference(zone, "is equal" if expected.size else "is empty", 0.0, 0.0)
    largest, is_float = min(totals.largest, _LARGEST), expected.dtype.kind == "f"
    if misfits is None:
        misfits = totals.far if is_float else totals.differing
    if totals.lone_nans:
        words = f"has NaN or Inf in {totals.lone_nans} of {expected.size} elements, "
        words += "and the CPU does not"
    elif totals.lacking_nans:
        words = f"is finite in {totals.lacking_nans} of {expected.size} elements "
        words += "where the CPU has NaN or Inf"
    elif is_float:
        words = f"is off by up to {largest:.2g}"
        is_counted = misfits and zone is not Zone.WITHIN
        words += f" in {misfits} of {expected.size} elements" if is_counted else ""
    else:
        words = f"differs in {totals.differing} of {expected.size} elements"
        words += f", by up to {largest:.3g}" if expected.dtype.kind in "iu" else ""
    relative = min(totals.error / totals.size, _LARGEST) if is_float and totals.size else None
    return Difference(
        zone,
        words + place_words(totals.worst, expected.shape),
        largest,
        relative,
        misfits=misfits,
        is_numeric=not (totals.lone_nans or totals.lacking_nans),
    )


def unlike_words(actual: Tensor | None, expected: Tensor) -> str:
    if actual is None:
        return "is missing"
    if actual.shape != expected.shape:
        return f"has shape {[*actual.shape]}, not {[*expected.shape]}"
    return f"has type {actual.dtype}, not {expected.dtype}"


def place_words(position: int, shape: tuple[int, ...]) -> str:
    """Name the worst element. The words end up in reports, so they leave out its value."""
    return f" (worst at {[*index_of(position, shape)]})" if shape else ""


@dataclass
class _Totals:
    """Adds up the errors of a tensor, piece by piece."""

    seen: int = 0
    differing: int = 0
    far: int = 0  # those that are off by more than a few steps of fp16
    lone_nans: int = 0
    lacking_nans: int = 0
    largest: float = 0
    worst: int = 0  # the position of the first NaN that is not shared, or of the largest error
    error: float = 0  # the Euclidean length of the difference
    size: float = 0  # that of the expected values

    def add(self, given: Array, wanted: Array) -> None:
        start, self.seen = self.seen, self.seen + wanted.size
        sizes = sizes_of(wanted)
        self.size = math.hypot(self.size, length(sizes))
        if _are_identical(given, wanted):
            return
        gaps = distance(given, wanted)
        self.differing += int(np.count_nonzero(gaps))
        had_nans = self.lone_nans or self.lacking_nans
        if (lone := np.isinf(gaps)).any():
            lacking = int(np.count_nonzero(np.isfinite(given[lone])))
            self.lacking_nans += lacking
            self.lone_nans += int(np.count_nonzero(lone)) - lacking
            self.worst = self.worst if had_nans else start + int(lone.argmax())
            had_nans = True
            gaps[lone] = 0
        if (largest := float(gaps.max())) > self.largest:
            self.largest = largest
            self.worst = self.worst if had_nans else start + int(gaps.argmax())
        self.far += int(np.count_nonzero(gaps > SAME.least_gross * sizes))
        self.error = math.hypot(self.error, length(gaps))


def _are_identical(given: Array, wanted: Array) -> bool:
    return given.tobytes() == wanted.tobytes()


def _has_few_flips(actual: Tensor, expected: Tensor, share: float) -> bool:
    is_quantised = expected.dtype.kind in "iu" and expected.dtype.itemsize <= 2
    flips = 0
    for given, wanted in pieces(actual, expected):
        if np.array_equal(given, wanted):
            continue
        if not is_quantised or np.abs(given.astype(np.int32) - wanted).max() > 1:
            return False
        flips += int(np.count_nonzero(given != wanted))
    return flips <= share * expected.size


def _blocks(*tensors: Tensor) -> Iterator[list[Array]]:
    """Yield matching pieces of the tensors, each with as many of their last axes as fit."""
    outer = [size for size in tensors[0].shape if size != 1]
    inner: list[int] = []
    while outer and 0 < math.prod(inner) * outer[-1] <= PIECE:
        inner.insert(0, outer.pop())
    count = PIECE // math.prod(inner) * math.prod(inner)
    for start in range(0, tensors[0].size, count):
        yield [part(tensor, start, count).reshape(-1, *inner) for tensor in tensors]


def _relative_errors(wanted: Array, share: float, *others: Array) -> list[Array]:
    """Return the error of each of `others`, as a share of each element's scale."""
    expected = _computable(wanted)
    sizes = np.abs(expected)
    if not (is_finite := bool(np.isfinite(sizes.max()))):
        sizes[~np.isfinite(sizes)] = 0
    scales = np.maximum(_scales(expected, sizes), smallest_step(wanted.dtype) / share)
    found = []
    for other in others:
        gaps = np.abs(_computable(other) - expected)
        if not (is_finite and np.isfinite(gaps.max())):
            gaps = distance(other, wanted)
        found.append(gaps / scales)
    return found


def _computable(array: Array) -> Array:
    return array.astype(np.float32) if array.dtype.itemsize < 4 else array


def _scales(values: Array, sizes: Array) -> Array:
    """Return each element's own size, or that of its neighbours in all slices if that is larger."""
    stride = sizes.size // _SAMPLE | 1
    signed, sample = values.reshape(-1)[::stride], sizes.reshape(-1)[::stride]
    # A leaky activation shrinks the negative values, which then say little of their sums.
    is_positive = (signed > 0) & (sample > 0)
    is_taken = is_positive if _POSITIVE_SHARE * sample.size < is_positive.sum() else sample > 0
    if not (sample := np.sort(sample[is_taken])).size:
        return sizes
    small = float(sample[sample.size // 10])
    scales: Array = np.maximum(sizes, _fitted(np.minimum(sizes, _MASK * small)))
    spread = float(signed.std(dtype=np.float64))
    if sample.size >= _SMALLEST_SLICE and _NARROW * spread < small:
        return scales * max(_NARROW * spread / small, 1 / _ELEMENT_ROOM)
    return scales


def _usual_noise(noise: Array) -> Array:
    return _fitted(np.minimum(noise, 1))


def _fitted(values: Array) -> Array:
    """Return the product of one factor for each axis that gives each slice its mean."""
    fit = np.asarray(mean := values.mean())
    for means in _slice_means(values) if 0 < mean < math.inf else ():
        fit = fit * (means / mean)
    return fit


def _slice_means(values: Array) -> Iterator[Array]:
    for axis, count in enumerate(values.shape):
        if count > 1 and values.size >= _SMALLEST_SLICE * count:
            others = tuple(other for other in range(values.ndim) if other != axis)
            yield values.mean(others, keepdims=True)


def _is_small_everywhere(ratios: Array) -> bool:
    if ratios.max() <= 1:
        return True
    squares = np.square(ratios)
    slices_fit = all(means.max() <= _SLICE_ROOM**2 for means in _slice_means(squares))
    return bool(squares.mean() <= 1 and slices_fit)
