from ..fault import InRuntime, KnownFault, Sample
from ..nodes import NodeProto, ObservedScope
from ..rewrites.attention import MASK, MASKS_AS_BIAS, PAST
from ..rewrites.parts import input_at


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    mask = input_at(node, MASK[node.op_type])
    return bool(mask and input_at(node, PAST) and scope.rank(mask) == 2)


FAULT = KnownFault(
    sentence="MultiHeadAttention raises if it has both past keys and a mask for each key.",
    effect="error",
    owner=InRuntime("DmlOperatorMultiHeadAttention.cpp", "DmlOperatorMultiHeadAttention"),
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("MultiHeadAttention",),
    matches=_matches,
    rewrite=MASKS_AS_BIAS,
    sample=Sample(
        """(float[1, 1, 8] x, int32[1, 4] mask, float[1, 2, 3, 4] past)
        => (float[1, 1, 8] y, float[1, 2, 4, 4] k, float[1, 2, 4, 4] v) {
        y, k, v = com.microsoft.MultiHeadAttention <num_heads = 2>
            (x, x, x, , mask, , past, past) }""",
        values={"mask": [[0, 1, 1, 1]]},
    ),
    second_opinion="NumPy",
)
