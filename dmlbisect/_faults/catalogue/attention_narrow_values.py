from ..fault import InRuntime, KnownFault, Sample
from ..nodes import NodeProto, ObservedScope
from ..plain.attention import MULTI_HEAD_IN_PLAIN
from ..rewrites.parts import input_at, output_at


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    if not (input_at(node, 2) and output_at(node, 2)):
        return False
    widths = {scope.sizes(name, 3)[-1] for name in node.input[1:3]}
    return len(widths - {None}) == 2


FAULT = KnownFault(
    sentence="MultiHeadAttention raises if it gives present values of another size than its keys.",
    effect="error",
    owner=InRuntime("helper/OperatorHelper.cpp", "MultiHeadAttentionHelper::GetOutputShapes"),
    error="MLOperatorAuthorImpl.cpp(2853) ... 80070057",
    operators=("MultiHeadAttention",),
    matches=_matches,
    rewrite=MULTI_HEAD_IN_PLAIN,
    sample=Sample("""(float[N, 3, 8] q, float[N, 3, 4] v)
        => (float[N, 3, 4] y, float[N, 2, 3, 4] keys, float[N, 2, 3, 2] values) {
        y, keys, values = com.microsoft.MultiHeadAttention <num_heads = 2> (q, q, v) }"""),
    second_opinion="NumPy",
)
