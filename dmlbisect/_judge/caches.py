"""Leaves the unused rows of a cache out of a comparison."""

import numpy as np

from .._formats.tensor import Tensor, in_memory, is_comparable


def without_unused_rows(actual: Tensor, expected: Tensor) -> Tensor:
    """Return `actual` with zeros in the last rows of each sequence, where the CPU has only zeros.

    A provider may leave anything there.
    """
    if len(expected.shape) != 4 or not expected.size or not is_comparable(actual, expected):
        return actual
    is_filled = np.asarray(in_memory(expected).any(axis=(1, 3)))
    is_used = np.logical_or.accumulate(is_filled[:, ::-1], axis=1)[:, ::-1]
    if is_used.all():
        return actual
    return np.where(is_used[:, None, :, None], in_memory(actual), in_memory(expected))
