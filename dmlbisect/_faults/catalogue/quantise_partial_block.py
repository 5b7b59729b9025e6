from ..._model.edit import set_attribute
from ..fault import InRuntime, KnownFault, Perhaps, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, graph, require
from ..rewrites.parts import counting, int64, sizes_of


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    if (block := graph.attribute(node, "block_size", 0)) < 2:
        return False
    size = scope.sizes(node.input[0])[graph.attribute(node, "axis", 1)]
    return bool(size % block) if size is not None else Perhaps("the last block is not whole")


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(block := graph.attribute(node, "block_size"))
    axis = graph.attribute(node, "axis", 1)
    places = counting(new, scope, sizes_of(new, node.input[0], [axis]))
    blocks = new.op("Div", places, int64(new, block))
    node.input[1:] = [name and new.op("Gather", name, blocks, axis=axis) for name in node.input[1:]]
    set_attribute(node, "block_size", 1)
    new.add(node)


FAULT = KnownFault(
    sentence="QuantizeLinear and DequantizeLinear raise if their last block is not whole. With "
    "onnxruntime 1.30, they are wrong instead.",
    effect="error",
    owner=InRuntime("DmlOperatorElementWise.cpp", "DmlOperatorQuantization21"),
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("DequantizeLinear", "QuantizeLinear"),
    matches=_matches,
    rewrite=Rewrite("gave each element a scale of its own", _build),
    sample=Sample(
        """(int8[2, 7] x, float[2, 4] scale) => (float[2, 7] y) {
        y = DequantizeLinear <axis = 1, block_size = 2> (x, scale) }""",
        opset=21,
    ),
    first_runtime="1.20.0",
)
