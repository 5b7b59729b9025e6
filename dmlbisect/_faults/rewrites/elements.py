"""Crops the data of a GatherElements or a ScatterElements to the size of its indices."""

from ..nodes import Builder, NodeProto, Scope, graph, require
from ..rule import Rewrite
from .parts import END, int64, sizes_of


def is_smaller(node: NodeProto, scope: Scope) -> bool:
    """Tell whether the indices are smaller than the data, along an axis that they don't index."""
    data, indices = map(scope.sizes, node.input[:2])
    pairs = [(data[axis], indices[axis]) for axis in _other_axes(node, scope)]
    return any(None not in pair and pair[0] != pair[1] for pair in pairs)


def undecided(node: NodeProto, scope: Scope) -> list[str]:
    """Return the inputs if their sizes are not known to be equal."""
    return [*node.input[:2]] if _other_axes(node, scope) else []


def _other_axes(node: NodeProto, scope: Scope) -> list[int]:
    """Return the axes that are not indexed, and along which the sizes may differ."""
    require(graph.attribute(node, "reduction", b"none") == b"none")  # The CPU computes the others.
    data, indices = map(scope.shape, node.input[:2])
    own = graph.attribute(node, "axis", 0) % len(data)
    differing = [n for n, size in enumerate(data) if size is None or size != indices[n]]
    return [axis for axis in differing if axis != own]


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require((others := _other_axes(node, scope)) and scope.opset >= 10)
    x, rests = node.input[0], []
    for axis in others:
        size, along = sizes_of(new, node.input[1], [axis]), int64(new, [axis])
        if node.op_type != "GatherElements":
            rests.append((axis, new.op("Slice", x, size, int64(new, [END]), along)))
        x = new.op("Slice", x, int64(new, [0]), size, along)
    node.input[0] = x
    result, y = new.redirect(node), node.output[0]
    for axis, rest in reversed(rests):
        y = new.op("Concat", y, rest, axis=axis)
    new.op("Identity", y, out=result)


CROPPED = Rewrite("cropped the data to the size of the indices", _build)
