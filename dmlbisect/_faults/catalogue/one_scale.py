from onnx import NodeProto

from ..._model import graph
from ..._model.edit import Builder
from ..fault import KnownFault, Sample
from ..rewrites.parts import whole
from ..rule import Rewrite
from ..scope import Scope, require


def _matches(node: NodeProto, scope: Scope) -> bool:
    if scope.opset >= 21 or scope.sizes(node.input[1], 0) != (1,):
        return False
    has_axis = scope.opset >= 13 and graph.is_standard(node)
    return bool(scope.rank(node.input[0]) <= graph.attribute(node, "axis", int(has_axis)))


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(scope.shape(node.input[1]) == (1,))
    node.input[1:] = [name and new.op("Gather", name, whole(new, 0)) for name in node.input[1:]]
    new.add(node)


FAULT = KnownFault(
    id="quantise-scale-vector",
    sentence="QuantizeLinear and DequantizeLinear raise on a vector or a scalar if their one scale "
    "is a vector.",
    effect="error",
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("DequantizeLinear", "QuantizeLinear"),
    matches=_matches,
    rewrite=Rewrite("made the scale and the zero point scalars", _build),
    sample=Sample("""(int8[4] x) => (float[4] y) <float[1] scale = {0.1}, int8[1] zero = {3}> {
        y = DequantizeLinear(x, scale, zero) }"""),
)
