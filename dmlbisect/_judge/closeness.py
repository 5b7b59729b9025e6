"""How far a value may be off with no noise measured. docs/judge.md has the reasons."""

from .._model.model import Arithmetic
from .quick import Closeness

_SINGLE = 2.0**-23

# An output as a whole, or one run beside another: 16 steps of fp32, whatever the type.
SAME = Closeness(16 * _SINGLE)


def like_rounding(epsilon: float) -> Closeness:
    """Return the closeness of two results of the same few nodes, whose coarsest step is given."""
    return Closeness(max(2 * epsilon, SAME.floats))


def of_stage(epsilon: float) -> Closeness:
    """Return what a stage may be off by. A GPU approximates far beyond one step of fp32."""
    return Closeness(max(2 * epsilon, 64 * _SINGLE), flips=1 / 8)


def of_drift(arithmetic: Arithmetic) -> Closeness:
    """Return how far the rounding of many healthy stages may carry a value."""
    is_coarse = arithmetic.is_half or arithmetic.quantised
    return Closeness(2.0**-4 if is_coarse else 2.0**-9, flips=1)
