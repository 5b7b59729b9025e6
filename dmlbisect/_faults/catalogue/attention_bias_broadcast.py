from ..fault import InRuntime, KnownFault, Perhaps, Sample
from ..nodes import NodeProto, ObservedScope, graph
from ..rewrites.attention import BIAS, MASKS_AS_BIAS
from ..rewrites.parts import input_at


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    if not input_at(node, BIAS) or graph.attribute(node, "unidirectional"):
        return False
    bias, batch = scope.sizes(node.input[BIAS], 4), scope.sizes(node.input[0], 3)[0]
    if bias[1] == 1 < graph.attribute(node, "num_heads"):
        return True
    return bias[0] == 1 and (batch > 1 if batch is not None else Perhaps("the batch is above 1"))


FAULT = KnownFault(
    sentence="An attention operator raises if its attention bias has to be broadcast.",
    effect="error",
    owner=InRuntime("DmlOperatorMultiHeadAttention.cpp", "DmlOperatorMultiHeadAttention"),
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("Attention", "MultiHeadAttention"),
    matches=_matches,
    rewrite=MASKS_AS_BIAS,
    sample=Sample("""(float[2, 3, 8] x, float[8, 24] w, float[24] b, float[1, 2, 3, 3] bias)
        => (float[2, 3, 8] y) {
        y = com.microsoft.Attention <num_heads = 2> (x, w, b, , , bias) }"""),
    second_opinion="NumPy",
)
