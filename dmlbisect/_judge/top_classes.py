"""Says what a user can still use of an output that is far off: whether its winners agree."""

from collections.abc import Iterator

import numpy as np

from .._formats.tensor import Tensor, in_memory, is_comparable

_MOST_ELEMENTS = 1 << 26


def top_agreement(actual: Tensor | None, expected: Tensor) -> Iterator[str]:
    """Yield a note if the output may hold the scores of classes or tokens."""
    shape = expected.shape
    if actual is None or not is_comparable(actual, expected) or expected.dtype.kind != "f":
        return
    axis = 1 if len(shape) == 4 else len(shape) - 1  # A picture has its classes as channels.
    if not (0 < len(shape) <= 4 and shape[axis] > 1 and 0 < expected.size <= _MOST_ELEMENTS):
        return
    same = np.asarray(in_memory(actual).argmax(axis) == in_memory(expected).argmax(axis))
    count = int(np.count_nonzero(same))
    places = f"all {same.size}" if count == same.size else f"{count} of {same.size}"
    yield (
        f"If {{}} holds scores along its axis {axis}, the top class or token is the CPU's in "
        f"{places} places."
    )
