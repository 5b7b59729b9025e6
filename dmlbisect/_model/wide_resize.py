"""Has a linear Resize find its places in fp64. In fp32 they lose digits along a long axis."""

from collections.abc import Mapping

import numpy as np
from onnx import NodeProto, TensorProto

from . import graph
from .edit import Builder, renamed
from .inputs.arrays import Array

_MODES = (b"align_corners", b"asymmetric", b"half_pixel", b"pytorch_half_pixel")
_PLAIN_ATTRIBUTES = ("antialias", "axes")
_LONG = 512  # Along a shorter axis, a place is off by less than any float's allowance.


def is_plain_blend(node: NodeProto) -> bool:
    is_linear = node.op_type == "Resize" and graph.attribute(node, "mode") == b"linear"
    is_plain = not any(graph.attribute(node, name) for name in _PLAIN_ATTRIBUTES)
    return is_linear and is_plain and _mode(node) in _MODES


def add_wide_blend(
    node: NodeProto, rank: int, constants: Mapping[str, Array], new: Builder
) -> None:
    """Add the nodes that take its place. The node itself still gives the shape."""
    plain, scales = renamed(node, {}), "" if any(node.input[3:]) else node.input[2]
    plain.output[0] = new.name()
    new.add(plain)
    old, sizes = (_double(new, new.op("Shape", x)) for x in (node.input[0], plain.output[0]))
    factors = _double(new, scales) if scales else new.op("Div", sizes, old)
    x = _double(new, node.input[0])
    for axis in range(rank):
        if scales not in constants or constants[scales][axis] != 1:
            at = new.constant(axis, np.int64)
            before, after, factor = (new.op("Gather", each, at) for each in (old, sizes, factors))
            x = _blended(new, x, axis, rank, _places(node, new, before, after, factor), before)
    longest = new.op("ReduceMax", new.op("Max", old, sizes))
    is_long = new.op("Greater", longest, _number(new, _LONG))
    wide = new.op("Cast", x, to=TensorProto.FLOAT)
    new.op("Where", is_long, wide, plain.output[0], out=node.output[0])


def _places(node: NodeProto, new: Builder, before: str, after: str, factor: str) -> str:
    half, one = _number(new, 0.5), _number(new, 1)
    start, step = (new.constant(value, np.int64) for value in (0, 1))
    steps = _double(new, new.op("Range", start, new.op("Cast", after, to=TensorProto.INT64), step))
    if _mode(node) == b"asymmetric":
        return new.op("Div", steps, factor)
    if _mode(node) == b"align_corners":
        gaps = new.op("Max", new.op("Sub", after, one), one)
        return new.op("Div", new.op("Mul", steps, new.op("Sub", before, one)), gaps)
    places = new.op("Sub", new.op("Div", new.op("Add", steps, half), factor), half)
    if _mode(node) == b"half_pixel":
        return places
    return new.op("Mul", places, new.op("Min", new.op("Sub", after, one), one))


def _blended(new: Builder, x: str, axis: int, rank: int, places: str, length: str) -> str:
    last = new.op("Sub", length, _number(new, 1))
    places = new.op("Max", new.op("Min", places, last), _number(new, 0))
    ends = places, new.op("Min", new.op("Add", places, _number(new, 1)), last)
    low, high = (new.op("Cast", each, to=TensorProto.INT64) for each in ends)
    along = new.constant([-1] + [1] * (rank - axis - 1), np.int64)
    share = new.op("Reshape", new.op("Sub", places, _double(new, low)), along)
    first, second = (new.op("Gather", x, each, axis=axis) for each in (low, high))
    return new.op("Add", first, new.op("Mul", new.op("Sub", second, first), share))


def _mode(node: NodeProto) -> bytes:
    return bytes(graph.attribute(node, "coordinate_transformation_mode", b"half_pixel"))


def _double(new: Builder, x: str) -> str:
    return new.op("Cast", x, to=TensorProto.DOUBLE)


def _number(new: Builder, value: float) -> str:
    return new.constant(value, np.float64)
