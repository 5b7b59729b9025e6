"""Rewrites quantised products as uint8 x uint8, which onnxruntime's CPU always computes exactly.

Without VNNI, an x64 CPU adds pairs of uint8 x int8 products in 16 bits, which overflows.
onnxruntime has a session option that avoids the overflow, but that option can crash the process.
"""

from collections.abc import Sequence

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto

from . import graph
from .edit import Builder, drop_attribute, editable, replace_nodes
from .types import element_types

# These are the positions of each operator's second factors and of their zero points.
_FACTORS = {
    "ConvInteger": [(1, 3)],
    "DynamicQuantizeLSTM": [(1, 9), (2, 11)],
    "DynamicQuantizeMatMul": [(1, 3)],
    "MatMulInteger": [(1, 3)],
    "MatMulIntegerToFloat": [(1, 5)],
    "QAttention": [(1, 7)],
    "QGemm": [(3, 5)],
    "QLinearConv": [(3, 5)],
    "QLinearMatMul": [(3, 5)],
}
# This keeps onnxruntime from fusing DequantizeLinear and a float product into such an operator.
SESSION_CONFIG = {"session.disable_quant_qdq": "1"}


def has_inexact_products(model: ModelProto) -> bool:
    """Tell whether the CPU may round the input of a product with few bits to 8 bits."""
    products = (node for node in graph.all_nodes(model) if node.op_type == "MatMulNBits")
    return any(graph.attribute(node, "accuracy_level", 0) > 1 for node in products)


def with_exact_products(model: ModelProto) -> ModelProto:
    """Return a copy with exact products, or `model` itself if no product could be inexact."""
    if not any(node.op_type in (*_FACTORS, "MatMulNBits") for node in graph.all_nodes(model)):
        return model
    copy, new = editable(model), Builder("dmlbisect/unsigned")
    types = element_types(copy)

    def unsigned(name: str) -> str:
        wide = new.op("Cast", name, to=TensorProto.INT32)
        shifted = new.op("Add", wide, new.constant(128, np.int32))
        return new.op("Cast", shifted, to=TensorProto.UINT8)

    def rewrite(node: NodeProto) -> Sequence[NodeProto] | None:
        if node.op_type == "MatMulNBits":
            drop_attribute(node, "accuracy_level")  # It lets the CPU round the input to 8 bits.
            return [node]
        if not (places := _FACTORS.get(node.op_type)):
            return None
        first, second = (types.get(node.input[at]) == TensorProto.INT8 for at in (0, places[0][0]))
        if first or not second:
            return None
        for factor, zero in places:
            node.input.extend([""] * (zero + 1 - len(node.input)))
            point = node.input[zero]
            node.input[factor] = unsigned(node.input[factor])
            node.input[zero] = unsigned(point) if point else new.constant(128, np.uint8)
        return [*new.take(), node]

    return copy if replace_nodes(copy.graph, rewrite) else model
