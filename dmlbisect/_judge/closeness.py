"""How far a tensor may be off with no noise measured. docs/judge.md has the reasons."""

from dataclasses import dataclass

from .._model.model import Arithmetic

_SINGLE = 2.0**-23


@dataclass(frozen=True)
class Closeness:
    """How far off a tensor may be before its noise has to be measured."""

    floats: float  # the RMS error, as a share of each element's scale
    least_gross: float = 2.0**-8  # No smaller share is gross, since a GPU may drop bits of fp32.
    flips: float = 0  # the share of quantised values that may be off by one step


# An output as a whole, or one run beside another: 64 steps of fp32, whatever the type.
SAME = Closeness(64 * _SINGLE)


def like_rounding(epsilon: float) -> Closeness:
    """Return the closeness of two results of the same few nodes, whose coarsest step is given."""
    return Closeness(max(2 * epsilon, SAME.floats))


def of_stage(epsilon: float, *, has_products: bool) -> Closeness:
    """Return what a stage may be off by. A GPU approximates far beyond one step of fp32."""
    least_gross = SAME.least_gross if has_products else 2.0**-10
    return Closeness(max(2 * epsilon, SAME.floats), least_gross, flips=1 / 8)


def of_drift(arithmetic: Arithmetic) -> Closeness:
    """Return how far the rounding of many healthy stages may carry a value."""
    is_coarse = arithmetic.is_half or arithmetic.quantised
    return Closeness(2.0**-4 if is_coarse else 2.0**-9, flips=1)
