from ..fault import Perhaps
from ..grouped import GroupedFault, grouped_sample
from ..nodes import NodeProto, ObservedScope
from ..plain.grouped import PAST
from ..rewrites.parts import input_at


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    if not scope.from_data(past := input_at(node, PAST)) or scope.proved.sizes(past, 4)[2] == 0:
        return False
    return Perhaps("a run has earlier keys, and past and present are not one buffer", keys=1)


FAULT = GroupedFault(
    sentence="GroupQueryAttention never reads its past keys and values. It takes them to be in the "
    "buffers of its present ones, so a loop that feeds those back is wrong from the second token.",
    matches=_matches,
    spares_shared_buffers=True,
    sample=grouped_sample(earlier=3),
)
