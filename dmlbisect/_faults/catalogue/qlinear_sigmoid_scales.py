from ..fault import InRuntime, KnownFault, Sample
from ..nodes import NodeProto, ObservedScope
from ..plain.operators import IN_PLAIN


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    if len(node.input) < 5:  # Such a node is left to the CPU.
        return False
    has_vector = any(name and scope.sizes(name, 0) == (1,) for name in node.input[1:])
    return not all(node.input) or (has_vector and scope.sizes(node.input[0], 1)[:1] != (1,))


FAULT = KnownFault(
    sentence="QLinearSigmoid raises if a zero point is left out by an empty name, or if a scale "
    "or a zero point is a vector of one.",
    effect="error",
    owner=InRuntime("DmlOperatorQLinearSigmoid.cpp", "DmlOperatorQLinearSigmoid"),
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("QLinearSigmoid",),
    matches=_matches,
    rewrite=IN_PLAIN,
    sample=Sample("""(uint8[3, 4] x) => (uint8[3, 4] y)
        <float s = {0.05}, float t = {0.004}, uint8 z = {3}> {
        y = com.microsoft.QLinearSigmoid(x, s, "", t, z) }"""),
    second_opinion="NumPy",
)
