"""Counts the elements that break an output's limit. repro.py gets a copy of this."""

from __future__ import annotations

from typing import Any


def misfits(actual: Any, expected: Any, limit: dict[str, Any]) -> int:
    import numpy as np

    tolerant = limit["rtol"] or limit["atol"] or expected.dtype.kind == "f"
    if expected.dtype.kind == "U" or not tolerant:
        return int(np.count_nonzero(actual != expected))
    with np.errstate(all="ignore"):
        pair = actual.astype(float), expected.astype(float)
        close = np.isclose(*pair, limit["rtol"], limit["atol"], equal_nan=True)
    return int(np.count_nonzero(~close))
