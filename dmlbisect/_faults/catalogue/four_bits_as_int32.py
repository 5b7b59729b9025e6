from onnx import numpy_helper

from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, Scope, TensorProto, require

_FOUR_BITS = (TensorProto.INT4, TensorProto.UINT4)


def _stored_so(node: NodeProto, scope: Scope) -> dict[int, TensorProto]:
    tensors = {slot: scope.tensor(name) for slot, name in enumerate(node.input) if name}
    return {n: t for n, t in tensors.items() if t and t.data_type in _FOUR_BITS and t.int32_data}


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(tensors := _stored_so(node, scope))
    for slot, tensor in tensors.items():
        raw = numpy_helper.from_array(numpy_helper.to_array(tensor))
        node.input[slot] = new.op("Constant", value=raw)
    new.add(node)


FAULT = KnownFault(
    sentence="A 4-bit constant raises if it is stored in int32_data, as onnx.helper.make_tensor "
    "does it.",
    effect="error",
    owner=InRuntime("src/MLOperatorAuthorImpl.cpp", "UnpackTensor"),
    error="MLOperatorAuthorImpl.cpp ... 80070057",
    operators=("DequantizeLinear", "QuantizeLinear"),
    matches=_stored_so,
    rewrite=Rewrite("stored the constant as raw data", _build),
    sample=Sample(
        """(float[2, 2] x) => (float[2, 2] y) <int4[2, 2] w = {33, 67}, float scale = {0.5}> {
        d = DequantizeLinear(w, scale)  y = Add(x, d) }""",
        opset=21,
    ),
    first_runtime="1.20.0",
)
