"""The activations and normalisations in plain operators, computed in fp32."""

import math

import numpy as np

from ..nodes import Builder, NodeProto, Scope, TensorProto, graph, require
from ..rewrites import parts
from ..rewrites.parts import cast_like, in_fp32, input_at, output_at, reduced


def gelu(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(scope.opset >= 9 and scope.element_type(node.input[0]) != TensorProto.DOUBLE)
    x = _sum(new, *node.input)
    if node.op_type == "QuickGelu":
        power = new.op(
            "Exp", new.op("Mul", x, new.constant(-graph.attribute(node, "alpha", 1.702)))
        )
        y = new.op("Div", x, new.op("Add", power, new.constant(1)))
    else:
        if node.op_type == "FastGelu":
            cube = new.op("Mul", new.op("Mul", x, x), new.op("Mul", x, new.constant(0.044715)))
            inner = new.op("Mul", new.op("Add", x, cube), new.constant(math.sqrt(2 / math.pi)))
            curve = new.op("Tanh", inner)
        else:
            curve = new.op("Erf", new.op("Mul", x, new.constant(math.sqrt(0.5))))
        half = new.op("Mul", x, new.constant(0.5))
        y = new.op("Add", half, new.op("Mul", half, curve))
    cast_like(new, scope, y, node.input[0], node.output[0])


def rms_norm(node: NodeProto, scope: Scope, new: Builder) -> None:
    parts.require_unread(node, scope, 1)
    x, gamma = node.input
    require(TensorProto.DOUBLE not in map(scope.element_type, node.input))
    axis = graph.attribute(node, "axis", -1)
    axes = range(axis if axis < 0 else axis - scope.rank(x), 0)
    y = _normalised(node, scope, new, in_fp32(new, x), [*axes], 1e-5)
    cast_like(new, scope, new.op("Mul", y, in_fp32(new, gamma)), gamma, node.output[0])


def skip_norm(node: NodeProto, scope: Scope, new: Builder) -> None:
    parts.require_unread(node, scope, 1, 2)
    x, skip, gamma, *rest = (input_at(node, slot) for slot in range(5))
    require(scope.element_type(x) != TensorProto.DOUBLE)
    beta, bias = ("", rest[0]) if "Simplified" in node.op_type else rest
    shape = scope.known_shape(x)
    if x != skip and not (shape and None not in shape and shape == scope.known_shape(skip)):
        # The CPU repeats the rows of a smaller skip input until they fill the batch.
        require(scope.opset >= 11, "that takes opset 11")
        rows, given = (new.op("Flatten", name, axis=-1) for name in (x, skip))
        skip = new.op("Reshape", parts.cycled(new, scope, given, rows), new.op("Shape", x))
    _scaled_norm(node, scope, new, _sum(new, x, skip, bias), (gamma, beta), output_at(node, 3))


def embedding_norm(node: NodeProto, scope: Scope, new: Builder) -> None:
    ids, segments, words, places, kinds, gamma, beta, mask, at = (
        input_at(node, slot) for slot in range(9)
    )
    at = at or parts.counting(new, scope, parts.sizes_of(new, ids, [1]))
    rows = [
        new.op("Gather", *pair)
        for pair in ((words, ids), (places, at), (kinds, segments))
        if all(pair)
    ]
    _scaled_norm(node, scope, new, _sum(new, *rows), (gamma, beta), output_at(node, 2))
    if index := output_at(node, 1):
        ones = new.op("Equal", mask, new.constant(1, np.int32)) if mask else new.op("Sub", ids, ids)
        count = reduced(new, scope, "ReduceSum", in_fp32(new, ones), [1], keep=0)
        new.op("Cast", count, to=TensorProto.INT32, out=index)


def _sum(new: Builder, *terms: str) -> str:
    first, *others = (in_fp32(new, term) for term in terms if term)
    return new.op("Sum", first, *others) if others else first


def _scaled_norm(
    node: NodeProto, scope: Scope, new: Builder, x: str, weights: tuple[str, str], given_as: str
) -> None:
    """Normalise the last axis of `x`, which is also the result `given_as`, if that is wanted."""
    gamma, beta = weights
    y = new.op("Mul", _normalised(node, scope, new, x, [-1], 1e-12), in_fp32(new, gamma))
    y = new.op("Add", y, in_fp32(new, beta)) if beta else y
    cast_like(new, scope, y, gamma, node.output[0])
    if given_as:
        cast_like(new, scope, x, gamma, given_as)


def _normalised(
    node: NodeProto, scope: Scope, new: Builder, x: str, axes: list[int], usual: float
) -> str:
    if "Simplified" not in node.op_type:
        x = new.op("Sub", x, reduced(new, scope, "ReduceMean", x, axes))
    power = reduced(new, scope, "ReduceMean", new.op("Mul", x, x), axes)
    epsilon = new.constant(graph.attribute(node, "epsilon", usual))
    return new.op("Div", x, new.op("Sqrt", new.op("Add", power, epsilon)))
