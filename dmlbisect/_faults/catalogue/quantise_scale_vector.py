from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, graph, require
from ..rewrites.parts import int64


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    if scope.opset >= 21 or scope.sizes(node.input[1], 0) != (1,):
        return False
    has_axis = scope.opset >= 13 and graph.is_standard(node)
    return bool(scope.rank(node.input[0]) <= graph.attribute(node, "axis", int(has_axis)))


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(scope.shape(node.input[1]) == (1,), "the graph does not fix the number of its scales")
    require(not graph.attribute(node, "block_size"))
    node.input[1:] = [name and new.op("Reshape", name, int64(new, [])) for name in node.input[1:]]
    new.add(node)


FAULT = KnownFault(
    sentence="QuantizeLinear and DequantizeLinear raise on a vector or a scalar if their one scale "
    "is a vector.",
    effect="error",
    owner=InRuntime("DmlOperatorElementWise.cpp", "DmlOperatorElementwiseQLinear"),
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("DequantizeLinear", "QuantizeLinear"),
    matches=_matches,
    rewrite=Rewrite("made the scale and the zero point scalars", _build),
    sample=Sample("""(int8[4] x) => (float[4] y) <float[1] scale = {0.1}, int8[1] zero = {3}> {
        y = DequantizeLinear(x, scale, zero) }"""),
)
