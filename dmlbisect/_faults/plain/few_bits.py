"""MatMulNBits in plain operators. The weights stay packed in the file."""

import numpy as np

from ..nodes import Builder, NodeProto, Scope, TensorProto, graph, require
from ..rewrites.parts import cast_like, counting, in_fp32, input_at, int64, sliced

ZERO_POINTS, GROUPS = 3, 4


def has_real_zero_points(node: NodeProto, scope: Scope) -> bool:
    points = input_at(node, ZERO_POINTS)
    return bool(points) and scope.element_type(points) in (TensorProto.FLOAT, TensorProto.FLOAT16)


def few_bits(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(scope.opset >= 10, "that takes opset 10")
    x, w, scales, points, groups, bias = (input_at(node, slot) for slot in range(6))
    inner, columns, size = (graph.attribute(node, name) for name in ("K", "N", "block_size"))
    bits = graph.attribute(node, "bits", 4)
    require(bits in (2, 4, 8))
    # The CPU reads no packed zero points beside a group index, and the result has to be the CPU's.
    is_ignored = bool(groups and points) and not has_real_zero_points(node, scope)
    points = "" if is_ignored else points
    groups = groups or new.op("Div", counting(new, scope, int64(new, [inner])), int64(new, size))

    def by_column(name: str) -> str:
        return new.op("Reshape", name, int64(new, [columns, -1]))

    def unpacked(name: str) -> str:
        powers = new.constant(2.0 ** np.arange(0, 8, bits))
        each = new.op("Reshape", in_fp32(new, name), int64(new, [columns, -1, 1]))
        shifted = new.op("Floor", new.op("Div", each, powers))
        return by_column(new.op("Mod", shifted, new.constant(2**bits), fmod=1))

    def for_each_weight(table: str) -> str:
        return sliced(new, scope, new.op("Gather", table, groups, axis=1), ([0], [inner]), [1])

    if has_real_zero_points(node, scope):
        zero = for_each_weight(by_column(in_fp32(new, points)))
    else:
        zero = for_each_weight(unpacked(points)) if points else new.constant(2 ** (bits - 1))
    steps = new.op("Sub", sliced(new, scope, unpacked(w), ([0], [inner]), [1]), zero)
    real = new.op("Mul", steps, for_each_weight(by_column(in_fp32(new, scales))))
    y = new.op("MatMul", x, cast_like(new, scope, new.op("Transpose", real), scales))
    new.op(*(("Add", y, bias) if bias else ("Identity", y)), out=node.output[0])
    new.words = (
        f"wrote the product in plain operators. The weights keep their {bits} bits in the file, "
        "and are floats in memory"
    )
    if is_ignored:
        new.words += ". Its zero points are ignored, as onnxruntime's CPU ignores them"


def is_in_blocks(node: NodeProto) -> bool:
    """Tell whether DirectML takes the node. One whose last block is partial runs on the CPU."""
    rest = graph.attribute(node, "K") % graph.attribute(node, "block_size")
    return not rest and graph.attribute(node, "bits", 4) in (4, 8)
