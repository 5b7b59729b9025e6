"""Computes a node at another rank."""

from collections.abc import Callable

import numpy as np

from ..._model.edit import set_attribute
from ..conditions import FINITE, NO_OVERFLOW, NOT_EMPTY
from ..neighbours import UNARY
from ..nodes import Builder, NodeProto, Scope, graph, require
from ..rule import Rewrite
from .parts import joined, reshaped, sizes_of
from .products import unfuse, with_integer_product

# For each kind of matrix product: the position of its second matrix among the inputs.
PRODUCTS = {"MatMul": 1, "MatMulInteger": 1, "QLinearMatMul": 3}
_FUSED_PRODUCTS = {"FusedMatMul": unfuse, "DynamicQuantizeMatMul": with_integer_product}
_FUSED_PRODUCTS["MatMulIntegerToFloat"] = with_integer_product
PRODUCTS |= dict.fromkeys(_FUSED_PRODUCTS, 1)
# For each operator with spatial axes: the positions of the inputs that have those axes.
_SPATIAL_INPUTS = {"Conv": (0, 1), "ConvTranspose": (0, 1), "ConvInteger": (0, 1)}
_SPATIAL_INPUTS |= {"QLinearConv": (0, 3)}
_POOLS = ("AveragePool", "LpPool", "MaxPool")
_ALONG_AN_AXIS = ("Hardmax", "LayerNormalization", "LogSoftmax", "LpNormalization", "Softmax")
_NORMS = ("BatchNormalization", "InstanceNormalization")
_NEUTRAL = {"dilations": 1, "kernel_shape": 1, "output_padding": 0, "output_shape": 1, "strides": 1}


def matrices_of(node: NodeProto) -> tuple[str, str]:
    require(node.op_type in PRODUCTS)
    return node.input[0], node.input[PRODUCTS[node.op_type]]


def add_second_axis(node: NodeProto) -> None:
    """Give the attributes of a 1-D convolution or pool a second axis, of size 1."""
    for name, sizes in [(attribute.name, [*attribute.ints]) for attribute in node.attribute]:
        if name in _NEUTRAL:
            set_attribute(node, name, [*sizes, _NEUTRAL[name]])
        elif name == "pads" and len(sizes) == 2:
            set_attribute(node, name, [sizes[0], 0, sizes[1], 0])


def _in_two_dimensions(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(node.op_type in (*_SPATIAL_INPUTS, *_POOLS) and len(node.output) == 1)
    slots = _SPATIAL_INPUTS.get(node.op_type, (0,))
    kernel = graph.attribute(node, "kernel_shape") or graph.attribute(node, "output_padding")
    require(len(kernel) == 1 if kernel else scope.rank(node.input[slots[-1]]) == 3)
    for slot in slots:
        node.input[slot] = scope.with_axes(new, "Unsqueeze", node.input[slot], [3])
    add_second_axis(node)
    result = new.redirect(node)
    scope.with_axes(new, "Squeeze", node.output[0], [3], out=result)


def _with_a_column(node: NodeProto, scope: Scope, new: Builder) -> None:
    _, vector = matrices_of(node)
    require(scope.rank(vector) == 1)
    node.input[PRODUCTS[node.op_type]] = scope.with_axes(new, "Unsqueeze", vector, [1])
    last = -1 if scope.opset >= 11 else scope.rank(node.input[0]) - 1
    result = new.redirect(node)
    scope.with_axes(new, "Squeeze", node.output[0], [last], out=result)


def _with_one_batch_axis(node: NodeProto, scope: Scope, new: Builder) -> None:
    a, b = matrices_of(node)
    rank_a, rank_b = scope.rank(a), scope.rank(b)
    require(max(rank_a, rank_b) > 3)
    if rank_b == 1:
        _with_a_column(node, scope, new)
        return
    others = (name for name in node.input if name not in ("", a, b))
    require(all(scope.rank(name) <= 1 for name in others), "its zero points have batch axes")
    slot, columns = PRODUCTS[node.op_type], sizes_of(new, b, [rank_b - 1])
    if rank_b == 2:
        leading = [sizes_of(new, a, range(rank_a - 1))]
        node.input[0] = new.op("Flatten", a, axis=rank_a - 1)
    else:
        leading = [sizes_of(new, a, [rank_a - 2])] if rank_a > 1 else []
        batch = _batch_of(new, {a: rank_a, b: rank_b})
        same = (axes := scope.shape(a)[:-2]) == scope.shape(b)[:-2] and None not in axes
        for at, name, rank in ((0, a, rank_a), (slot, b, rank_b)):
            if rank > 2:
                matrix = sizes_of(new, name, [rank - 2, rank - 1])
                whole = name if same else new.op("Expand", name, joined(new, batch, matrix))
                folded = joined(new, new.op("ReduceProd", batch), matrix)
                node.input[at] = reshaped(new, scope, whole, folded)
        leading.insert(0, batch)
    result = new.redirect(node)
    reshaped(new, scope, node.output[0], joined(new, *leading, columns), result)


def _at_rank_three(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Fold the leading axes of an operator that treats all their elements alike."""
    op = node.op_type
    require(graph.is_standard(node) and op in (*_ALONG_AN_AXIS, *UNARY, "Trilu"))
    require((rank := scope.rank(x := node.input[0])) > 3 and len(node.output) == 1)
    require(all(scope.rank(name) <= 2 for name in node.input[1:] if name))
    if op in _ALONG_AN_AXIS:
        axis = graph.attribute(node, "axis", 1 if op.endswith("max") and scope.opset < 13 else -1)
        require(axis % rank >= rank - 2)
        set_attribute(node, "axis", axis % rank - rank + 3)
    leading = new.op("ReduceProd", sizes_of(new, x, range(rank - 2)))
    folded = joined(new, leading, sizes_of(new, x, [rank - 2, rank - 1]))
    node.input[0] = reshaped(new, scope, x, folded)
    result = new.redirect(node)
    reshaped(new, scope, node.output[0], new.op("Shape", x), result)


def _with_four_axes(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Fold the spatial axes of a norm that treats them all alike."""
    require(graph.is_standard(node) and node.op_type in _NORMS and len(node.output) == 1)
    require(scope.rank(x := node.input[0]) not in (0, 1, 4))
    node.input[0] = new.op("Reshape", x, new.constant([0, 0, -1, 1], np.int64))
    result = new.redirect(node)
    new.op("Reshape", node.output[0], new.op("Shape", x), out=result)


def _batch_of(new: Builder, ranks: dict[str, int]) -> str:
    """Add the nodes that compute the broadcast shape of the operands' batch axes."""
    top, shapes = max(ranks.values()), list[str]()
    for name, rank in ranks.items():
        if rank > 2:
            ones = [new.constant([1] * (top - rank), np.int64)] if rank < top else []
            shapes.append(joined(new, *ones, sizes_of(new, name, range(rank - 2))))
    if len(shapes) == 1:
        return shapes[0]
    return new.op("Where", new.op("Equal", shapes[0], new.constant(1, np.int64)), *shapes[::-1])


def _on_a_plain_product(words: str, build: Callable[[NodeProto, Scope, Builder], None]) -> Rewrite:
    """Return a rewrite that first takes a fused product apart, for the next pass to find."""

    def either(node: NodeProto, scope: Scope, new: Builder) -> None:
        _FUSED_PRODUCTS.get(node.op_type, build)(node, scope, new)

    return Rewrite(words, either, (NO_OVERFLOW, NOT_EMPTY))


AT_RANK_THREE = Rewrite("computed the node at rank 3", _at_rank_three, (NOT_EMPTY,))
WITH_FOUR_AXES = Rewrite("computed the norm on four axes", _with_four_axes, (NOT_EMPTY,))
IN_TWO_DIMENSIONS = Rewrite(
    "computed the node in two spatial dimensions", _in_two_dimensions, (FINITE, NO_OVERFLOW)
)
WITH_A_COLUMN = _on_a_plain_product("made the vector a matrix of one column", _with_a_column)
WITH_ONE_BATCH_AXIS = _on_a_plain_product("folded the batch axes into one", _with_one_batch_axis)
