"""Writes a linear or nearest Resize out, one axis at a time, as a Gather and a matrix product.

The weights are computed in the graph, so shapes may be free. Where the shapes are fixed,
onnxruntime folds the weights into constants.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ..._model.types import FLOATS
from ..conditions import FINITE, NO_OVERFLOW, NOT_EMPTY
from ..nodes import Builder, NodeProto, Scope, TensorProto, graph, require
from ..rule import Rewrite
from ..scope import NotApplicable
from .parts import counting, input_at

CROP = b"tf_crop_and_resize"
_FLOAT, _INDEX = TensorProto.FLOAT, TensorProto.INT64
_BYTES = (TensorProto.INT8, TensorProto.UINT8)


def coordinate_mode(node: NodeProto) -> bytes:
    usual = b"asymmetric" if is_of_the_old_kind(node) else b"half_pixel"
    return bytes(graph.attribute(node, "coordinate_transformation_mode", usual))


def is_of_the_old_kind(node: NodeProto) -> bool:
    """Tell whether the node has only its data and its scales, as before opset 11."""
    return len(node.input) <= 2


def inputs_of(node: NodeProto) -> tuple[str, str, str, str]:
    """Return the data, the region, the scales and the sizes. One that is left out is empty."""
    x, first, scales, sizes = (input_at(node, slot) for slot in range(4))
    return (x, "", first, "") if is_of_the_old_kind(node) else (x, first, scales, sizes)


def runs_on_directml(node: NodeProto) -> bool:
    """Tell whether a Resize runs on DirectML: it is not cubic, and has no extrapolation value."""
    cubic = graph.attribute(node, "mode") == b"cubic"
    return not (cubic or graph.attribute(node, "extrapolation_value"))


@dataclass(frozen=True)
class _Value:
    """An fp32 value in the graph. Arithmetic on it adds nodes."""

    new: Builder
    name: str

    def op(self, op_type: str, *others: "_Value | float") -> "_Value":
        names = (o.name if isinstance(o, _Value) else self.new.constant(o) for o in others)
        return _Value(self.new, self.new.op(op_type, self.name, *names))

    def cast(self, kind: int) -> "_Value":
        return _Value(self.new, self.new.op("Cast", self.name, to=kind))

    def at(self, index: int) -> "_Value":
        return self.op("Gather", _Value(self.new, self.new.constant(index, np.int64)))

    def __add__(self, other: "_Value | float") -> "_Value":
        return self.op("Add", other)

    def __sub__(self, other: "_Value | float") -> "_Value":
        return self.op("Sub", other)

    def __mul__(self, other: "_Value | float") -> "_Value":
        return self.op("Mul", other)

    def __truediv__(self, other: "_Value | float") -> "_Value":
        return self.op("Div", other)


@dataclass(frozen=True)
class _Stretch:
    """How one axis is resized."""

    old: _Value
    size: _Value
    scale: _Value
    window: tuple[_Value, _Value] | None  # the start and end of the crop, from 0 to 1


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    x, linear = node.input[0], graph.attribute(node, "mode") == b"linear"
    kind, rank = scope.element_type(x), scope.rank(x)
    require(scope.opset >= 9 and runs_on_directml(node) and kind)
    whole = kind
    if kind not in FLOATS and (linear or coordinate_mode(node) == CROP):
        # Under antialias, the CPU rounds integers in a way of its own.
        require(kind in _BYTES and not graph.attribute(node, "antialias"))
        x, kind = new.op("Cast", x, to=_FLOAT), _FLOAT
    stretches = _stretches(node, scope, new)
    for axis, stretch in stretches.items():
        kept = _kept(stretch, [*stretches.values()])
        place = kept.op("Where", _each_place(scope, stretch), _places(node, scope, stretch))
        if linear:
            x = _blended(node, scope, x, axis, stretch, place, kept)
        else:
            nearest = _rounded(node, place, stretch.scale).op("Max", 0).op("Min", stretch.old - 1)
            x = new.op("Gather", x, nearest.cast(_INDEX).name, axis=axis)
        if stretch.window:
            outside = place.op("Less", 0).op("Or", place.op("Greater", stretch.old - 1)).name
            if later := range(1, rank - axis):
                outside = scope.with_axes(new, "Unsqueeze", outside, later)
            x = new.op("Where", outside, new.op("Cast", new.constant(0), to=kind), x)
    new.op("Cast", x, out=node.output[0], to=whole)


def _stretches(node: NodeProto, scope: Scope, new: Builder) -> dict[int, _Stretch]:
    """Return the axes that may change."""
    x, roi, scales, sizes = inputs_of(node)
    before, cropped = scope.shape(x), coordinate_mode(node) == CROP
    axes = [axis % len(before) for axis in graph.attribute(node, "axes", range(len(before)))]
    shape = _Value(new, new.op("Shape", x)).cast(_FLOAT)
    given = _Value(new, sizes or scales or new.constant(graph.attribute(node, "scales"))).cast(
        _FLOAT
    )
    olds, asked = [shape.at(axis) for axis in axes], [given.at(n) for n in range(len(axes))]
    policy = graph.attribute(node, "keep_aspect_ratio_policy", b"stretch") if sizes else None
    factors = [size / old for size, old in zip(asked, olds, strict=True)] if sizes else asked
    if policy in (b"not_larger", b"not_smaller"):
        factors = [factors[0].op("Min" if policy == b"not_larger" else "Max", *factors)] * len(axes)
    found = {}
    for n, (axis, old, scale) in enumerate(zip(axes, olds, factors, strict=True)):
        if keeps_axes(node, scope, [axis]):
            continue
        half = 0.5 if sizes else 0.0
        size = asked[n] if policy == b"stretch" else (old * scale + half).op("Floor")
        box = _Value(new, roi).cast(_FLOAT) if cropped else None
        found[axis] = _Stretch(
            old, size, scale, (box.at(n), box.at(n + len(axes))) if box else None
        )
    return found


def keeps_axes(node: NodeProto, scope: Scope, axes: Collection[int]) -> bool:
    """Tell whether the graph proves that a Resize leaves these axes as they are."""
    x, _, scales, sizes = inputs_of(node)
    rank = scope.rank(x)
    named = [axis % rank for axis in graph.attribute(node, "axes", range(rank))]
    if not (axes := [axis for axis in axes if axis in named]):
        return True
    if not sizes:
        factors = scope.constant(scales) if scales else graph.attribute(node, "scales")
        return factors is not None and all(factors[named.index(axis)] == 1 for axis in axes)
    if graph.attribute(node, "keep_aspect_ratio_policy", b"stretch") != b"stretch":
        return False
    with suppress(NotApplicable):
        old, new = scope.shape(x), scope.shape(node.output[0])
        return all(old[axis] is not None and new[axis] == old[axis] for axis in axes)
    return False


def _range(scope: Scope, start: _Value, stop: _Value) -> _Value:
    if scope.opset >= 11:
        return start.op("Range", stop, 1)
    new, count = start.new, (stop - start).cast(_INDEX).name
    numbers = counting(new, scope, scope.with_axes(new, "Unsqueeze", count, [0]))
    return _Value(new, numbers).cast(_FLOAT) + start


def _each_place(scope: Scope, stretch: _Stretch) -> _Value:
    return _range(scope, stretch.size * 0, stretch.size)


def _kept(stretch: _Stretch, every: Sequence[_Stretch]) -> _Value:
    """Add the nodes that tell whether the CPU copies an axis: at scale 1, or if no size moves."""
    moves = reduce(_Value.__add__, ((each.size - each.old).op("Abs") for each in every))
    return (stretch.scale - 1).op("Abs").op("Min", moves).op("Greater", 0).op("Not")


def _places(node: NodeProto, scope: Scope, stretch: _Stretch) -> _Value:
    """Add the nodes that compute where in the input each element of the output lies."""
    old, size, scale, mode = stretch.old, stretch.size, stretch.scale, coordinate_mode(node)
    at, steps = _each_place(scope, stretch), (size - 1).op("Max", 1)
    several = (size - 1).op("Min", 1)
    if stretch.window:
        start, end = stretch.window
        middle = (start + end) * 0.5 * (old - 1) * ((several - 1) * -1)
        return (start * (old - 1) + at * (end - start) * (old - 1) / steps) * several + middle
    if mode == b"asymmetric":
        return at / scale
    if mode == b"align_corners":
        return at * (old - 1) / steps
    require(b"half_pixel" in mode and not mode.startswith(b"tf_"))
    centred = (at + 0.5) / scale - 0.5
    if mode == b"half_pixel_symmetric":
        return centred - old * 0.5 * (size / (old * scale) - 1)
    return centred * several if mode == b"pytorch_half_pixel" else centred


def _rounded(node: NodeProto, place: _Value, scale: _Value) -> _Value:
    if is_of_the_old_kind(node):  # It rounds down where it enlarges, and up where it shrinks.
        sign = scale.op("Less", 1).cast(_FLOAT) * -2 + 1
        return (place * sign).op("Floor") * sign
    mode = graph.attribute(node, "nearest_mode", b"round_prefer_floor")
    shift = {b"round_prefer_floor": -0.5, b"round_prefer_ceil": 0.5}.get(mode, 0)
    return (place + shift).op("Floor" if mode in (b"floor", b"round_prefer_ceil") else "Ceil")


def _blended(
    node: NodeProto, scope: Scope, x: str, axis: int, stretch: _Stretch, place: _Value, kept: _Value
) -> str:
    """Weigh the inputs by a triangle around each place. Taps beyond an edge repeat that edge."""
    new, old, rank = place.new, stretch.old, scope.rank(node.input[0])
    one = _Value(new, new.constant(1))
    antialias = graph.attribute(node, "antialias")
    slope = kept.op("Where", one, stretch.scale.op("Min", 1)) if antialias else one
    reach = (one / slope).op("Ceil") * (0 if graph.attribute(node, "exclude_outside") else 1)
    taps = _range(scope, reach * -1, old + reach)
    column = _Value(new, scope.with_axes(new, "Unsqueeze", taps.name, [1]))
    weights = (one - (column - place).op("Abs") * slope).op("Relu")
    totals = (taps * 0 + 1).op("MatMul", weights).op("Max", 1e-20)
    kind = scope.element_type(node.input[0])
    matrix = (weights / totals).cast(kind if kind in FLOATS else _FLOAT).name
    x = new.op("Gather", x, taps.op("Max", 0).op("Min", old - 1).cast(_INDEX).name, axis=axis)
    if axis == rank - 1:
        return new.op("MatMul", x, matrix)
    swap = [rank - 1 if n == axis else axis if n == rank - 1 else n for n in range(rank)]
    return new.op(
        "Transpose", new.op("MatMul", new.op("Transpose", x, perm=swap), matrix), perm=swap
    )


WRITTEN_OUT = Rewrite(
    "wrote the Resize out as Gather and MatMul nodes",
    _build,
    (FINITE, NO_OVERFLOW, NOT_EMPTY),
)
