from ..grouped import GroupedFault, grouped_sample
from ..nodes import NodeProto, ObservedScope, graph
from ..plain.grouped import BIAS


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    is_smooth = graph.attribute(node, "smooth_softmax") == 1
    return is_smooth or graph.attribute(node, "softcap", 0) > 0 or any(node.input[BIAS:])


FAULT = GroupedFault(
    sentence="GroupQueryAttention ignores softcap, smooth_softmax, attention_bias and head_sink.",
    matches=_matches,
    sample=grouped_sample(", softcap = 0.5"),
)
