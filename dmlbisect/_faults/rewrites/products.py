"""Writes onnxruntime's own matrix products with the operators of ONNX."""

from ..nodes import Builder, NodeProto, Scope, TensorProto, graph, require
from .parts import input_at, typed


def unfuse(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(not any(graph.attribute(node, f"transBatch{side}") for side in "AB"))
    factors = list(node.input)
    for slot, side in enumerate("AB"):
        if graph.attribute(node, f"trans{side}") and (rank := scope.rank(factors[slot])) > 1:
            order = [*range(rank - 2), rank - 1, rank - 2]
            factors[slot] = new.op("Transpose", factors[slot], perm=order)
    alpha = typed(new, scope, graph.attribute(node, "alpha", 1), node.input[0])
    new.op("Mul", new.op("MatMul", *factors), alpha, out=node.output[0])


def with_integer_product(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Write a fused product out with MatMulInteger, and a barrier that keeps it unfused."""
    require(scope.opset >= 11)
    if node.op_type == "DynamicQuantizeMatMul":
        x, b, b_scale, b_zero, bias = (input_at(node, slot) for slot in range(5))
        a, a_scale, a_zero = (new.name() for _ in range(3))
        new.add(NodeProto(op_type="DynamicQuantizeLinear", input=[x], output=[a, a_scale, a_zero]))
    else:
        a, b, a_scale, b_scale, a_zero, b_zero, bias = (input_at(node, slot) for slot in range(7))
    product = new.op("Neg", new.op("Neg", new.op("MatMulInteger", a, b, a_zero, b_zero)))
    result = new.op("Cast", product, to=scope.element_type(b_scale) or TensorProto.FLOAT)
    result = new.op("Mul", result, new.op("Mul", a_scale, b_scale))
    new.op(*(("Add", result, bias) if bias else ("Identity", result)), out=node.output[0])
