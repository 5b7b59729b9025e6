from ..fault import InRuntime, KnownFault, Sample
from ..plain.attention import MULTI_HEAD_IN_PLAIN
from ..rewrites.parts import input_at

FAULT = KnownFault(
    sentence="MultiHeadAttention raises if its keys and values have four axes, as those that a "
    "decoder keeps of its encoder.",
    effect="error",
    owner=InRuntime(
        "DmlOperatorMultiHeadAttention.cpp", "DmlOperatorMultiHeadAttention", inferred=True
    ),
    error="MLOperatorAuthorImpl.cpp(2508) ... 80070057",
    operators=("MultiHeadAttention",),
    matches=lambda node, scope: input_at(node, 2) and scope.rank(node.input[1]) == 4,
    rewrite=MULTI_HEAD_IN_PLAIN,
    sample=Sample("""(float[1, N, 8] q, float[1, 2, 3, 4] k) => (float[1, N, 8] y) {
        y = com.microsoft.MultiHeadAttention <num_heads = 2> (q, k, k) }"""),
    second_opinion="NumPy",
    first_runtime="1.18.0",
)
