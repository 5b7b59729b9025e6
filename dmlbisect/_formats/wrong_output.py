"""What a run folder says of a wrong output. It holds positions and sizes, but no values."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limit:
    """An output is wrong if over `allowed` elements fail numpy.isclose with these tolerances."""

    rtol: float
    atol: float
    allowed: int = 0


@dataclass(frozen=True)
class Spot:
    index: tuple[int, ...]
    error: float | None  # The error is None if only one side is NaN or Inf.


@dataclass(frozen=True)
class Extent:
    """The positions along one axis that hold a wrong element."""

    first: int
    last: int
    count: int


@dataclass(frozen=True)
class ErrorLocation:
    count: int
    spans: tuple[Extent, ...]
    worst: tuple[Spot, ...]
