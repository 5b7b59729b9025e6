"""How far one output is from the reference, as the judge has found."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from .tensor import Array


class Zone(IntEnum):
    WITHIN = 0  # The error is no more than rounding makes.
    BETWEEN = 1  # The error is above the noise, and not plainly wrong.
    UNJUDGED = 2  # The reference can't be relied on there.
    BEYOND = 3  # The error is far above the noise.


@dataclass(frozen=True)
class Tolerance:
    rtol: float = 1e-5
    atol: float = 1e-8

    def misfits(self, actual: Array, expected: Array) -> NDArray[np.bool_]:
        with np.errstate(all="ignore"):
            return np.asarray(~np.isclose(actual, expected, self.rtol, self.atol, equal_nan=True))


@dataclass(frozen=True)
class Difference:
    zone: Zone
    words: str  # the rest of a sentence that starts with "The output"
    max_abs_error: float | None = None  # None if the shape or the type differs
    relative_error: float | None = None
    doubt: str = ""  # why the output is not judged, worded to follow `words`
    misfits: int = 0  # how many elements are too far off
    is_numeric: bool = True  # whether only numbers differ, so that a tolerance could settle it
    is_disputed: bool = False  # whether it would be wrong, if the CPU were sure to be right
    cuts: tuple[str, ...] = ()  # the values at which the model was cut to judge it
    origins: tuple[str, ...] = ()  # the values that are wrong in their own stages
    is_faint: bool = False  # whether only a stage shows that it is wrong
    in_repeats: bool = False  # whether only the repeats after the plain runs are that far off
    on_second_run: bool = False  # whether the session's first run was nearer to the reference
    notes: tuple[str, ...] = ()  # sentences for the user, in which "{}" stands for the output

    @property
    def weight(self) -> tuple[Zone, float]:
        return self.zone, self.max_abs_error or 0

    def noting(self, *notes: str) -> "Difference":
        return replace(self, notes=(*self.notes, *notes))
