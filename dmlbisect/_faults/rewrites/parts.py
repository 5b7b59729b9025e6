"""Small pieces of graph that rewrites are built from, in the form that the model's opset needs."""

from collections.abc import Sequence

import numpy as np

from ..nodes import Builder, NodeProto, Scope, TensorProto, require

END = 2**31 - 1


def int64(new: Builder, value: object) -> str:
    return new.constant(value, np.int64)


def typed(new: Builder, scope: Scope, value: object, like: str) -> str:
    require(kind := scope.element_type(like))
    return new.op("Cast", new.constant(value), to=kind)


def input_at(node: NodeProto, slot: int) -> str:
    return "".join(node.input[slot : slot + 1])


def set_input(node: NodeProto, slot: int, name: str) -> None:
    node.input.extend([""] * (slot + 1 - len(node.input)))
    node.input[slot] = name
    while not node.input[-1]:
        del node.input[-1]


def sizes_of(new: Builder, name: str, axes: Sequence[int]) -> str:
    return new.op("Gather", new.op("Shape", name), int64(new, axes))


def joined(new: Builder, *parts: str) -> str:
    return new.op("Concat", *parts, axis=0) if parts[1:] else parts[0]


def reshaped(new: Builder, scope: Scope, x: str, shape: str, out: str = "") -> str:
    """Add a Reshape that takes a size of 0 as it is. DirectML allows that where no size is -1.

    Before opset 14 it can't, so a rewrite that calls this has the condition `NOT_EMPTY`.
    """
    if scope.opset < 14:
        return new.op("Reshape", x, shape, out=out)
    return new.op("Reshape", x, shape, out=out, allowzero=1)


def sliced(
    new: Builder,
    scope: Scope,
    x: str,
    bounds: tuple[Sequence[int], Sequence[int]],
    axes: Sequence[int],
    out: str = "",
) -> str:
    starts, ends, axes = ([*map(int, each)] for each in (*bounds, axes))
    if scope.opset < 10:
        return new.op("Slice", x, out=out, starts=starts, ends=ends, axes=axes)
    return new.op("Slice", x, *(int64(new, each) for each in (starts, ends, axes)), out=out)


def counting(new: Builder, scope: Scope, count: str) -> str:
    """Add the nodes that give 0, 1 and so on. `count` is a vector of one int64."""
    if scope.opset >= 11:
        return new.op("Range", int64(new, 0), new.op("Gather", count, int64(new, 0)), int64(new, 1))
    require(scope.opset >= 9)
    ones = new.op("Not", new.op("Cast", new.op("ConstantOfShape", count), to=TensorProto.BOOL))
    return new.op("Gather", new.op("NonZero", ones), int64(new, 0))


def cycled(new: Builder, scope: Scope, x: str, like: str) -> str:
    """Add the nodes that repeat `x` along its first axis until it is as long as `like`."""
    rows, count = counting(new, scope, sizes_of(new, like, [0])), sizes_of(new, x, [0])
    turns = new.op("Mul", new.op("Div", rows, count), count)
    return new.op("Gather", x, new.op("Sub", rows, turns))


def in_fp32(new: Builder, x: str) -> str:
    return new.op("Cast", x, to=TensorProto.FLOAT)


def cast_like(new: Builder, scope: Scope, x: str, like: str, out: str = "") -> str:
    require(kind := scope.element_type(like), f"the type of {like!r} is not known")
    return new.op("Cast", x, to=kind, out=out)


def reduced(new: Builder, scope: Scope, op: str, x: str, axes: Sequence[int], keep: int = 1) -> str:
    """Add a reduction, whose axes are an attribute in older opsets."""
    if scope.opset < (13 if op == "ReduceSum" else 18):
        return new.op(op, x, axes=list(axes), keepdims=keep)
    return new.op(op, x, int64(new, axes), keepdims=keep)


def up_to(new: Builder, x: str, end: str, axis: int) -> str:
    """Add a Slice from the start of an axis. `end` is a vector of one int64."""
    return new.op("Slice", x, int64(new, [0]), end, int64(new, [axis]))


def output_at(node: NodeProto, slot: int) -> str:
    return "".join(node.output[slot : slot + 1])


def require_unread(node: NodeProto, scope: Scope, *slots: int) -> None:
    """Refuse a node of which one of these results is needed."""
    for name in filter(None, (output_at(node, slot) for slot in slots)):
        is_needed = scope.readers(name) or scope.is_output(name) or not scope.is_main
        require(not is_needed, f"its result {name!r} has no formula here")
