from ..._model.types import FLOATS
from ..fault import KnownFault, Sample
from ..nodes import NodeProto, ObservedScope, graph
from ..rewrites.widening import INTEGERS_IN_FP32


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    fraction = graph.attribute(node, "bias", 0) % 1
    return bool(fraction) and scope.element_type(node.input[0]) not in (0, *FLOATS)


FAULT = KnownFault(
    sentence="Shrink of integers rounds to the nearest with a bias that is not whole, and not "
    "towards 0.",
    effect="wrong",
    owner="unspecified",
    operators=("Shrink",),
    matches=_matches,
    rewrite=INTEGERS_IN_FP32,
    sample=Sample(
        "(int8[3] x) => (int8[3] y) { y = Shrink <bias = 1.5> (x) }", values={"x": [3, 5, -3]}
    ),
)
