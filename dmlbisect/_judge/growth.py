"""Tells memory that keeps growing from memory that a few runs fill once."""

from collections.abc import Sequence
from itertools import pairwise

_PARTS = 4  # The first part of a long run warms up, and each later one has to grow.
_LEAST_BYTES = 1_000_000  # in each part


def growth_per_run(samples: Sequence[tuple[int, int]]) -> float | None:
    """Return the bytes that each run adds, given numbers of runs and the bytes in use by then."""
    if not samples:
        return None
    marks = (samples[-1][0] * part / _PARTS for part in range(1, _PARTS + 1))
    ends = [next(sample for sample in samples if sample[0] >= mark) for mark in marks]
    if any(later[1] - earlier[1] < _LEAST_BYTES for earlier, later in pairwise(ends)):
        return None
    return (ends[-1][1] - ends[0][1]) / (ends[-1][0] - ends[0][0])
