from ..fault import InRuntime, KnownFault, Perhaps, Sample
from ..nodes import NodeProto, ObservedScope, graph
from ..rewrites.attention import MASK, MASKS_AS_BIAS
from ..rewrites.parts import input_at


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    if not graph.attribute(node, "unidirectional"):
        return False
    if input_at(node, MASK[node.op_type]):
        return Perhaps("its mask lets a later token through")
    length = scope.sizes(node.input[0], 3)[1]
    if length == 1 and scope.observations(node.input[0]):  # The next call may have more.
        length = scope.proved.sizes(node.input[0], 3)[1]
    return length > 1 if length is not None else Perhaps("there is more than one query")


FAULT = KnownFault(
    sentence="MultiHeadAttention ignores unidirectional=1, so each token sees the later ones.",
    effect="wrong",
    owner=InRuntime("DmlOperatorMultiHeadAttention.cpp", "DmlOperatorMultiHeadAttention"),
    operators=("MultiHeadAttention",),
    matches=_matches,
    rewrite=MASKS_AS_BIAS,
    sample=Sample("""(float[1, 4, 8] q, float[1, 4, 8] k, float[1, 4, 8] v) => (float[1, 4, 8] y) {
        y = com.microsoft.MultiHeadAttention <num_heads = 2, unidirectional = 1> (q, k, v) }"""),
    second_opinion="NumPy",
)
