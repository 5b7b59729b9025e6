"""Computes a node in several pieces, each of a part of one input."""

from ..._model.edit import renamed
from ..conditions import NOT_EMPTY
from ..neighbours import UNARY
from ..nodes import Builder, NodeProto, Scope, graph, helper, require
from ..rule import Rewrite
from .parts import int64, joined, sizes_of, up_to
from .resampling import inputs_of, keeps_axes

USUAL_COUNT = 8
_BY_CHANNEL = ("AveragePool", "GlobalAveragePool", "GlobalMaxPool", "LpPool", "MaxPool")


def in_pieces(node: NodeProto, scope: Scope, new: Builder, count: int = USUAL_COUNT) -> None:
    """A free axis is padded to a multiple of `count` first, so that no piece is ever empty."""
    require(graph.is_standard(node) and len(node.output) == 1 and scope.opset >= 13)
    slot, axes = _independent_axes(node, scope)
    whole = node.input[slot]
    sizes = scope.sizes(whole)
    axis = max(axes, key=lambda each: float("inf") if sizes[each] is None else sizes[each] or 0)
    if (size := sizes[axis]) is not None:
        require((count := min(count, size)) > 1)
        parts = [size // count + (n < size % count) for n in range(count)]
        lengths = int64(new, parts)
    else:
        length = sizes_of(new, whole, [axis])
        each = new.op("Div", new.op("Add", length, int64(new, count - 1)), int64(new, count))
        more = new.op("Sub", new.op("Mul", each, int64(new, count)), length)
        before, after = [0] * (len(sizes) + axis), [0] * (len(sizes) - axis - 1)
        pads = joined(new, int64(new, before), more, *([int64(new, after)] if after else []))
        whole, lengths = new.op("Pad", whole, pads), joined(new, *[each] * count)
    pieces = [new.name() for _ in range(count)]
    new.add(helper.make_node("Split", [whole, lengths], pieces, new.name(), axis=axis))
    results = [_on_piece(node, slot, piece, new) for piece in pieces]
    if size is None:
        padded = new.op("Concat", *results, axis=axes[axis])
        new.op("Identity", up_to(new, padded, length, axes[axis]), out=node.output[0])
    else:
        new.op("Concat", *results, axis=axes[axis], out=node.output[0])
    new.words = f"computed the node in {count} pieces"


def _independent_axes(node: NodeProto, scope: Scope) -> tuple[int, dict[int, int]]:
    """Return the input to cut, and for each axis along which it can be cut that of the result."""
    if node.op_type == "GridSample":
        require(scope.rank(node.input[1]) == 4)
        return 1, {1: 2, 2: 3}
    if node.op_type in UNARY:
        require(rank := scope.rank(node.input[0]))
        return 0, {axis: axis for axis in range(rank)}
    if node.op_type == "Resize":
        require(not inputs_of(node)[3] and keeps_axes(node, scope, (0, 1)))
        require(graph.attribute(node, "coordinate_transformation_mode") != b"tf_crop_and_resize")
    else:
        require(node.op_type in _BY_CHANNEL)
    require(scope.rank(node.input[0]) > 2)
    return 0, {1: 1}


def _on_piece(node: NodeProto, slot: int, piece: str, new: Builder) -> str:
    copy = renamed(node, {})
    copy.input[slot] = piece
    copy.name = copy.output[0] = new.name()
    new.add(copy)
    return copy.name


IN_PIECES = Rewrite("computed the node in pieces", in_pieces, (NOT_EMPTY,))
