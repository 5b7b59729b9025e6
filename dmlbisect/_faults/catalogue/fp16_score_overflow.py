import math

import numpy as np

from ..fault import KnownFault, Sample
from ..half_forms import Form, Overflowing, scores_in
from ..nodes import ObservedScope
from ..rewrites.widening import IN_FP32

_LOUD = 65504 / 4  # This leaves room for queries and keys that are twice as large.


def _is_loud(form: Form, scope: ObservedScope) -> bool:
    """Estimate the largest score, since the scores themselves are too many to look at."""
    pairs = zip(*map(scope.observations, form[0].input), strict=False)
    return any(
        math.sqrt(math.prod(q.shape[-1:])) * q.loudest_row * k.peak > _LOUD for q, k in pairs
    )


_SCORES = Overflowing(scores_in, lambda form: [*form[0].input], _is_loud)
FAULT = KnownFault(
    sentence="An attention in plain fp16 operators is wrong where a score overflows fp16 before "
    "its Softmax.",
    effect="wrong",
    owner="precision",
    operators=(),
    fits=_SCORES.forms,
    matches=_SCORES.matches,
    watches=_SCORES.watches,
    only_if="a product of a query and a key reaches 65504",
    rewrite=IN_FP32,
    sample=Sample(
        """(float16[N, 16] q, float16[16, 4] k) => (float16[N, 4] y) {
        s = MatMul(q, k)  y = Softmax(s) }""",
        values={"q": 300 * np.eye(4, 16), "k": 240 + 60 * np.eye(16, 4)},
    ),
    second_opinion="NumPy",
)
