import math

import numpy as np

from ..fault import KnownFault, Sample
from ..half_forms import Form, results_of, scores_in
from ..nodes import NodeProto, ObservedScope
from ..rewrites.widening import IN_FP32

_LOUD = 65504 / 4  # This leaves room for queries and keys that are twice as large.


def _watched(scope: ObservedScope) -> dict[str, list[str]]:
    return {form[0].output[0]: [*form[0].input] for form in scope.remembered(scores_in)}


def _is_loud(form: Form, scope: ObservedScope) -> bool:
    """Estimate the largest score, since the scores themselves are too many to look at."""
    pairs = zip(*map(scope.observations, form[0].input), strict=False)
    return any(
        math.sqrt(math.prod(q.shape[-1:])) * q.loudest_row * k.peak > _LOUD for q, k in pairs
    )


def _at_risk(scope: ObservedScope) -> set[str]:
    forms = scope.remembered(scores_in)
    return results_of(forms) if any(_is_loud(form, scope) for form in forms) else set()


def _watches(node: NodeProto, scope: ObservedScope) -> list[str]:
    return scope.remembered(_watched).get("".join(node.output[:1]), [])


FAULT = KnownFault(
    sentence="An attention in plain fp16 operators is wrong where a score overflows fp16 before "
    "its Softmax.",
    effect="wrong",
    owner="precision",
    operators=(),
    fits=lambda scope: scope.remembered(scores_in),
    matches=lambda node, scope: not scope.remembered(_at_risk).isdisjoint(node.output),
    watches=_watches,
    only_if="a product of a query and a key reaches 65504",
    rewrite=IN_FP32,
    sample=Sample(
        """(float16[N, 16] q, float16[16, 4] k) => (float16[N, 4] y) {
        s = MatMul(q, k)  y = Softmax(s) }""",
        values={"q": 300 * np.eye(4, 16), "k": 240 + 60 * np.eye(16, 4)},
    ),
    second_opinion="NumPy",
)
