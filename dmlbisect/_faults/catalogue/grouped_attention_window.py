from ..fault import Perhaps
from ..grouped import GroupedFault, grouped_sample
from ..nodes import NodeProto, ObservedScope, graph
from ..rewrites.window import BESIDE_THE_CACHE


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    window = graph.attribute(node, "local_window_size", -1)
    return window > 0 and Perhaps(f"a run has more than {window} keys", keys=window)


FAULT = GroupedFault(
    sentence="GroupQueryAttention ignores local_window_size, and so looks at every earlier key.",
    matches=_matches,
    rewrite=BESIDE_THE_CACHE,
    sample=grouped_sample(", local_window_size = 2"),
)
