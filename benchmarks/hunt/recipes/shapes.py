"""Operators that move elements, or make a tensor from a shape."""

import math

import numpy as np
from onnx import ValueInfoProto, helper, numpy_helper

from ..sketch import Sketch, need
from .book import OPERATORS

_END = 2**63 - 1


@OPERATORS.add("Reshape", 6)
def reshape(s: Sketch, op: str) -> None:
    x, how = s.data(op), s.dice.pick("shape", "flat", "merged", "split", "reversed", "ones")
    sizes, at = list(x.shape), s.dice.number("at", 0, x.rank - 1)
    if how == "merged":
        sizes[at : at + 2] = [math.prod(sizes[at : at + 2])]
    elif how == "split" and sizes:
        sizes[at : at + 1] = [2, sizes[at] // 2] if sizes[at] % 2 == 0 else [1, sizes[at]]
    else:
        sizes = {"flat": [math.prod(sizes)], "reversed": sizes[::-1]}.get(how, [1, *sizes, 1])
    allowzero = s.dice.pick("allowzero", None, None, 0, 1)
    if sizes and all(sizes) and s.dice.chance("minus one"):
        sizes[s.dice.number("inferred", 0, len(sizes) - 1)] = -1
    if x.rank and not allowzero and sizes[:1] == [*x.shape[:1]] and s.dice.chance("zero", 4):
        sizes[0] = 0
    s.op(op, x, shape=np.array(sizes, "int64"), allowzero=allowzero)


@OPERATORS.add("Transpose", 5)
def transpose(s: Sketch, op: str) -> None:
    x = s.data(op, 1)
    order = s.dice.numbers("perm").permutation(x.rank)
    s.op(op, x, perm=order if s.dice.pick("perm", False, True, True, True) else None)


@OPERATORS.add("Flatten", 2)
def flatten(s: Sketch, op: str) -> None:
    x = s.data(op, 1)
    s.op(op, x, axis=x.rank if s.dice.chance("all axes", 6) else s.axis(x.rank))


@OPERATORS.add("Squeeze", 2)
def squeeze(s: Sketch, op: str) -> None:
    x = s.data(op, 1)
    need(ones := [axis for axis, size in enumerate(x.shape) if size == 1])
    s.op(op, x, axes=s.dice.pick("axes", ones[:1], ones, [ones[-1] - x.rank], None))


@OPERATORS.add("Unsqueeze", 2)
def unsqueeze(s: Sketch, op: str) -> None:
    x = s.data(op, 0, 5)
    s.op(op, x, axes=s.axes(x.rank + 1))


@OPERATORS.add("Concat", 5)
def concat(s: Sketch, op: str) -> None:
    x = s.data(op, 1)
    axis, parts = s.axis(x.rank), [x]
    for _ in range(s.dice.pick("more inputs", 1, 1, 1, 2, 3, 0, 9)):
        shape = list(x.shape)
        shape[axis] = s.dice.pick("length", shape[axis], shape[axis], 1, 2, 5, 1, 3, 0)
        parts.insert(len(parts) * (not s.dice.chance("first", 4)), s.operand(shape, x.dtype))
    s.op(op, *parts, axis=axis)


@OPERATORS.add("Split", 5)
def split(s: Sketch, op: str) -> None:
    x = s.data(op, 1)
    size = x.shape[axis := s.axis(x.rank)]
    count = min(s.dice.pick("parts", 2, 2, 2, 3, 1, 4), max(size, 2))
    if s.dice.chance("sizes given") or (s.opset < 18 and size % count):
        empty = s.dice.chance("empty parts", 12)
        need(size >= (1 if empty else count))
        cuts = np.sort(s.dice.numbers("cuts").choice(size - (not empty), count - 1, empty)) + 1
        s.ops(op, x, count=count, axis=axis, split=np.diff([0, *cuts, size]))
    else:
        need(math.ceil(size / count) * (count - 1) < size)
        s.ops(op, x, count=count, axis=axis, num_outputs=count)


@OPERATORS.add("Slice", 8)
def slice_(s: Sketch, op: str) -> None:
    x = s.data(op, 1)
    axes = s.axes(x.rank)
    steps = [s.dice.pick("step", 1, 1, 1, 2, 3, -1, -1, -2) if s.opset > 9 else 1 for _ in axes]
    starts = [
        s.dice.pick("start", *((0, 0, 1, -2, 2, -9) if n > 0 else (-1, -1, 2, _END))) for n in steps
    ]
    ends = [
        s.dice.pick("end", *((_END, -1, 2, 3, 2**31 - 1) if n > 0 else (-_END, 0, -_END - 1, -9)))
        for n in steps
    ]
    named = None if s.dice.chance("no axes", 8) else axes
    s.op(op, x, starts=starts, ends=ends, axes=named, steps=steps if {*steps} != {1} else None)


@OPERATORS.add("Pad", 8)
def pad(s: Sketch, op: str) -> None:
    x, modes = s.data(op, 1), ("constant", "constant", "reflect", "edge")
    mode = s.dice.pick("mode", *modes, *["wrap"] * (s.opset >= 19))
    named = s.axes(x.rank) if s.opset >= 18 and s.dice.chance("axes given", 4) else None
    axes = named or list(range(x.rank))
    padded = axes if s.dice.chance("every axis", 3) else axes[-2:]
    amounts = (1, 0, 0, 1, 2, 2, 3, *(-1, -2) * s.dice.chance("crops", 6))
    pads = [s.dice.pick("pad", *amounts) * (axis in padded) for axis in axes * 2]
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        left = x.shape[axis] + min(before, 0) + min(after, 0)
        need(left > (max(before, after) if mode == "reflect" else 0))
    value = s.dice.pick("value", None, None, 0, 3) if mode == "constant" else None
    fill = None if value is None else np.asarray(value, x.dtype)
    s.op(op, x, pads=pads, mode=mode, constant_value=fill, value=fill, axes=named)


@OPERATORS.add("Expand", 3)
def expand(s: Sketch, op: str) -> None:
    x = s.data(op, 0, 5)
    sizes = [s.dice.pick("to", 3, 1) if n == 1 else s.dice.pick("to", n, 1) for n in x.shape]
    s.op(op, x, shape=np.array([2] * s.dice.number("new axes", 0, 1) + sizes, "int64"))


@OPERATORS.add("Tile", 3)
def tile(s: Sketch, op: str) -> None:
    x = s.data(op, 1)
    s.op(op, x, repeats=[s.dice.pick("repeats", 1, 1, 2, 3) for _ in x.shape])


@OPERATORS.add("Trilu", 3)
def trilu(s: Sketch, op: str) -> None:
    x, k = s.data(op, 2), s.dice.pick("k", None, 0, 1, -1, 2, -9, 9)
    s.op(op, x, k=k, upper=s.dice.pick("upper", None, 0))


@OPERATORS.add("DepthToSpace SpaceToDepth", 2)
def blocks(s: Sketch, op: str) -> None:
    block, (n, c, h, w) = s.dice.pick("blocksize", 2, 2, 3, 1), s.shape(4)
    shape = [n, c * block**2, h, w] if op == "DepthToSpace" else [n, c, h * block, w * block]
    s.op(op, s.input(shape, s.dtype(op)), blocksize=block, mode=s.dice.pick("mode", None, "CRD"))


@OPERATORS.add("Shape Size")
def sizes_of(s: Sketch, op: str) -> None:
    x = s.op("Abs", s.data("Abs"))
    s.op(op, x, start=s.dice.pick("start", None, 1, -1), end=s.dice.pick("end", None, -1, 2))


@OPERATORS.add("ConstantOfShape", 2)
def filled(s: Sketch, op: str) -> None:
    x = s.data("Add")
    value = numpy_helper.from_array(np.array([s.dice.pick("value", 1, 0, 7)], x.dtype))
    s.op("Add", x, s.op(op, s.op("Shape", x), value=value))


@OPERATORS.add("EyeLike")
def eye(s: Sketch, op: str) -> None:
    kind = s.dice.pick("dtype", None, "float32", "int64")
    dtype = kind and helper.np_dtype_to_tensor_dtype(np.dtype(kind))
    s.op(op, s.data(op, 2, 2), k=s.dice.pick("k", None, 1, -1, 9), dtype=dtype)


@OPERATORS.add("Range", 2)
def range_(s: Sketch, op: str) -> None:
    dtype = s.dtype(op)
    start, delta = s.dice.pick("start", 0, 1, -3, 2.5), s.dice.pick("delta", 1, 2, -1, 3, 1.5)
    limit = start + delta * s.dice.pick("count", 5, 4.5, 1, 0, 100)
    first = s.op("Add", s.input([], dtype, "unit"), s.constant(start, dtype))
    s.op(op, first, s.given(limit, dtype), s.given(delta, dtype))


@OPERATORS.add("ConcatFromSequence SequenceAt SequenceErase SequenceInsert SequenceLength")
def sequence(s: Sketch, op: str) -> None:
    x = s.data("Identity", 1, 4)
    items = s.op("SequenceConstruct", x, s.operand(x.shape, x.dtype), x)
    position = s.given(s.dice.pick("position", 0, 1, -1), "int64")
    if op in ("SequenceAt", "SequenceLength"):
        s.op(op, items, position=position)
        return
    if op != "ConcatFromSequence":
        items = s.op(op, items, tensor=x, position=position)
    s.op("ConcatFromSequence", items, axis=s.axis(x.rank), new_axis=s.dice.pick("new_axis", 0, 1))


@OPERATORS.add("OptionalGetElement OptionalHasElement")
def optional(s: Sketch, op: str) -> None:
    s.op(op, s.op("Optional", s.op("Abs", s.data("Abs"))))


@OPERATORS.add("If")
def branch(s: Sketch, op: str) -> None:
    x, branches = s.data("Neg"), {}
    for name, inner in (("then_branch", "Neg"), ("else_branch", "Abs")):
        result = f"{name}{len(s.results)}"
        nodes = [helper.make_node(inner, [x.name], [result])]
        branches[name] = helper.make_graph(nodes, name, [], [ValueInfoProto(name=result)])
    y = s.op(op, s.input([], "bool"), **branches)
    s.op("Add", y, x)
