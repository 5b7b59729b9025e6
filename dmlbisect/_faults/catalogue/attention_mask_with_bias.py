from ..fault import KnownFault, Perhaps, Sample
from ..nodes import NodeProto, ObservedScope, graph
from ..rewrites.attention import BIAS, MASK, MASKS_AS_BIAS
from ..rewrites.parts import input_at


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    mask = input_at(node, MASK[node.op_type])
    if not (mask and input_at(node, BIAS)) or graph.attribute(node, "unidirectional"):
        return False
    return scope.rank(mask) == 2 and Perhaps("a key is masked", needs_padding=True)


FAULT = KnownFault(
    sentence="An attention operator is wrong if it has both an attention bias and a mask for each "
    "key.",
    effect="wrong",
    owner="directml",
    operators=("Attention", "MultiHeadAttention"),
    matches=_matches,
    rewrite=MASKS_AS_BIAS,
    sample=Sample(
        """(float[1, 3, 8] x, float[8, 24] w, float[24] b, int32[1, 3] mask, float[1, 2, 3, 3] bias)
        => (float[1, 3, 8] y) {
        y = com.microsoft.Attention <num_heads = 2, scale = 0.05> (x, w, b, mask, , bias) }""",
        values={"mask": [[1, 1, 0]]},
    ),
    second_opinion="NumPy",
    first_runtime="1.15.0",
)
