import numpy as np

from ..fault import KnownFault, Sample
from ..half_forms import Form, Overflowing, squares_in
from ..nodes import ObservedScope
from ..rewrites.widening import IN_FP32

_LOUD = 128  # A square overflows fp16 from 256 on. Half of that leaves room for other inputs.


def _ends(form: Form) -> list[str]:
    return [form[0].input[0], form[-1].output[0]]


def _is_loud(form: Form, scope: ObservedScope) -> bool:
    return any(each.peak > _LOUD for name in _ends(form) for each in scope.observations(name))


_SQUARES = Overflowing(squares_in, _ends, _is_loud)
FAULT = KnownFault(
    sentence="A norm or a length in plain fp16 operators is wrong where a square, or a sum of "
    "squares, overflows fp16 before its root is taken.",
    effect="wrong",
    owner="precision",
    operators=(),
    fits=_SQUARES.forms,
    matches=_SQUARES.matches,
    watches=_SQUARES.watches,
    only_if="a value that is squared, or the root, reaches 256",
    rewrite=IN_FP32,
    sample=Sample(
        """(float16[N, 8] x) => (float16[N, 8] y) {
        p = Mul(x, x)  m = ReduceMean <axes = [-1]> (p)  r = Sqrt(m)  y = Div(x, r) }""",
        values={"x": 400 * np.sin(np.arange(32).reshape(4, 8))},
    ),
    second_opinion="NumPy",
)
