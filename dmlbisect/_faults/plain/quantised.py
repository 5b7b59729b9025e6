"""The operators on 8-bit numbers in plain ones, computed in fp32."""

from ..._model.edit import drop_attribute
from ..nodes import Builder, NodeProto, Scope, graph, require
from ..rewrites.parts import cast_like, in_fp32, input_at, int64

_OPERANDS = {"QLinearAdd": (0, 3)}  # where each triple of a value, a scale and a zero point starts


def linear(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Use ONNX's operator of the same name."""
    is_by_axis = graph.attribute(node, "axis") is not None
    require(scope.opset >= (13 if is_by_axis else 10) and input_at(node, 2))
    node.domain = ""
    new.add(node)


def on_real_numbers(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Dequantise the operands, apply the operator, and quantise its result."""
    require(scope.opset >= 10, "that takes opset 10")
    require("SAME" not in str(graph.attribute(node, "auto_pad")), "it pads by auto_pad")
    op, is_concat = node.op_type.removeprefix("QLinear"), node.op_type == "QLinearConcat"
    starts = range(2, len(node.input), 3) if is_concat else _OPERANDS.get(node.op_type, (0,))
    first, at = node.input[starts[0]], 0 if is_concat else starts[-1] + 3
    zero = input_at(node, at + 1) or cast_like(new, scope, int64(new, 0), first)
    scale, result = node.input[at], node.output[0]
    operands = [_real(new, *(input_at(node, start + n) for n in range(3))) for start in starts]
    order = []
    if graph.attribute(node, "channels_last"):
        order = [0, (rank := scope.rank(first)) - 1, *range(1, rank - 1)]
        operands = [new.op("Transpose", operands[0], perm=order)]
    drop_attribute(node, "channels_last")
    node.domain, node.op_type, node.input[:], node.output[0] = "", op, operands, new.name()
    new.add(node)
    y = node.output[0]
    y = new.op("Transpose", y, perm=[*map(order.index, range(len(order)))]) if order else y
    new.op("QuantizeLinear", y, scale, zero, out=result)


def _real(new: Builder, value: str, scale: str, zero: str) -> str:
    steps = new.op("Sub", in_fp32(new, value), in_fp32(new, zero)) if zero else in_fp32(new, value)
    return new.op("Mul", steps, scale)
