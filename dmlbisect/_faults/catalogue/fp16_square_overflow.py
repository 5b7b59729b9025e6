import numpy as np

from ..fault import KnownFault, Sample
from ..half_forms import Form, results_of, squares_in
from ..nodes import NodeProto, ObservedScope
from ..rewrites.widening import IN_FP32

_LOUD = 128  # A square overflows fp16 from 256 on. Half of that leaves room for other inputs.


def _ends(form: Form) -> list[str]:
    return [form[0].input[0], form[-1].output[0]]


def _watched(scope: ObservedScope) -> dict[str, list[str]]:
    return {form[0].output[0]: _ends(form) for form in scope.remembered(squares_in)}


def _at_risk(scope: ObservedScope) -> set[str]:
    """Return the nodes of all the forms if one is at risk, since the same values pass them all."""
    forms = scope.remembered(squares_in)
    seen = (each for form in forms for name in _ends(form) for each in scope.observations(name))
    return results_of(forms) if any(each.peak > _LOUD for each in seen) else set()


def _watches(node: NodeProto, scope: ObservedScope) -> list[str]:
    return scope.remembered(_watched).get("".join(node.output[:1]), [])


FAULT = KnownFault(
    sentence="A norm or a length in plain fp16 operators is wrong where a square, or a sum of "
    "squares, overflows fp16 before its root is taken.",
    effect="wrong",
    owner="precision",
    operators=(),
    fits=lambda scope: scope.remembered(squares_in),
    matches=lambda node, scope: not scope.remembered(_at_risk).isdisjoint(node.output),
    watches=_watches,
    only_if="a value that is squared, or the root, reaches 256",
    rewrite=IN_FP32,
    sample=Sample(
        """(float16[N, 8] x) => (float16[N, 8] y) {
        p = Mul(x, x)  m = ReduceMean <axes = [-1]> (p)  r = Sqrt(m)  y = Div(x, r) }""",
        values={"x": 400 * np.sin(np.arange(32).reshape(4, 8))},
    ),
    second_opinion="NumPy",
)
