from ..._model.flow import Origin
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, TensorProto, graph, helper, require
from ..rewrites.parts import input_at, set_input


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    if input_at(node, 2) or (scope.opset >= 21 and graph.is_standard(node)):
        return False
    x = node.input[0]
    return scope.origin(x) is not Origin.CONSTANT and not scope.is_fixed(x)


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(not input_at(node, 2) and not graph.attribute(node, "output_dtype"))
    dequantises = node.op_type == "DequantizeLinear"
    require(kind := scope.element_type(node.input[0]) if dequantises else TensorProto.UINT8)
    zero = helper.make_tensor("zero", kind, [1], [0])
    set_input(node, 2, new.op("ConstantOfShape", new.op("Shape", node.input[1]), value=zero))
    new.add(node)


FAULT = KnownFault(
    sentence="With free shapes, a QuantizeLinear or DequantizeLinear with no zero point removes "
    "the device.",
    effect="error",
    owner=InRuntime("DmlOperatorElementWise.cpp", "DmlOperatorElementwiseQLinear", inferred=True),
    error="DmlCommandRecorder.cpp(371) ... 887A0005",
    operators=("DequantizeLinear", "QuantizeLinear"),
    matches=_matches,
    rewrite=Rewrite("gave the node a zero point of 0", _build),
    sample=Sample("""(int8[N, 4] x) => (float[N, 4] y) <float scale = {0.1}> {
        y = DequantizeLinear(x, scale) }"""),
)
