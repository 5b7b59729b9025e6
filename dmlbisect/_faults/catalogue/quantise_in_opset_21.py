import numpy as np

from ..._model.edit import drop_attribute
from ..conditions import NOT_EMPTY
from ..fault import InRuntime, KnownFault, Perhaps, Rewrite, Sample
from ..neighbours import maker_of, readers_of
from ..nodes import Builder, NodeProto, ObservedScope, Scope, graph, require
from ..rewrites.parts import reshaped

_PASSED = ("MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")


def _is_moved_to_five_axes(node: NodeProto, scope: Scope) -> bool:
    """Tell whether onnxruntime repeats the node on five axes, beyond nodes that only move data."""
    if any(name and scope.constant(name) is None for name in node.input[1:]):
        return False
    if node.op_type == "QuantizeLinear":
        names = [node.input[0]]
        while maker := maker_of(names[-1], scope, *_PASSED):
            names.append(maker.input[0])
    else:
        names = [node.output[0]]
        for name in names:
            names += [each.output[0] for each in readers_of(name, scope) if each.op_type in _PASSED]
    return any(len(scope.sizes(name, 0)) > 4 for name in names)


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    if scope.opset < 21 or not graph.is_standard(node):
        return False
    rank, scales = scope.rank(node.input[0]), scope.shape(node.input[1])
    by_axis = len(scales) == 1 and scales != (1,) and not graph.attribute(node, "block_size")
    if scales in ((), (1,)) and _is_moved_to_five_axes(node, scope):
        return True
    if rank > 4 or not by_axis or graph.attribute(node, "axis", 1) % rank == rank - 1:
        return rank > 4
    # The scales are laid along the last axis, and raise only if they don't fit that.
    last = scope.sizes(node.input[0])[-1]
    return Perhaps(effect="wrong") if last == scales[0] else True


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Move the axis of the scales to the end, and fold all others into one."""
    x, rank = node.input[0], scope.rank(node.input[0])
    require(not graph.attribute(node, "block_size"))
    by_axis = rank > 1 and scope.shape(node.input[1]) not in ((), (1,))
    axis = graph.attribute(node, "axis", 1) % rank if by_axis else rank - 1
    order = [*(n for n in range(rank) if n != axis), axis]
    moved = new.op("Transpose", x, perm=order) if axis < rank - 1 else x
    node.input[0] = new.op("Flatten", moved, axis=max(rank - 1, 0))
    drop_attribute(node, "axis")
    # A Max on the side of the floats keeps onnxruntime from moving the node past the reshapes.
    if node.op_type == "QuantizeLinear":
        node.input[0] = new.op("Max", node.input[0], node.input[0])
    result, y = new.redirect(node), node.output[0]
    y = new.op("Max", y, y) if node.op_type == "DequantizeLinear" else y
    y = reshaped(new, scope, y, new.op("Shape", moved))
    y = new.op("Transpose", y, perm=np.argsort(order).tolist()) if axis < rank - 1 else y
    new.op("Identity", y, out=result)


FAULT = KnownFault(
    sentence="In opset 21, QuantizeLinear and DequantizeLinear raise on five axes, also beyond a "
    "reshape, and with scales along an axis that is not the last. If the last axis is as long as "
    "that one, they are wrong instead.",
    effect="error",
    owner=InRuntime("DmlOperatorElementWise.cpp", "DmlOperatorQuantization21"),
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("DequantizeLinear", "QuantizeLinear"),
    matches=_matches,
    rewrite=Rewrite(
        "computed the node on a matrix, with the scales along its last axis", _build, (NOT_EMPTY,)
    ),
    sample=Sample(
        """(int8[3, 4] x) => (float[3, 4] y) <float[3] scale = {0.1, 0.2, 0.3}> {
        y = DequantizeLinear <axis = 0> (x, scale) }""",
        opset=21,
    ),
    first_runtime="1.20.0",
    fixed_in_runtime="1.30.0",
    report="https://github.com/microsoft/onnxruntime/pull/27823",
)
