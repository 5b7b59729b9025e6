"""Keeps a Conv whose result is a single pixel away from DirectML's shortcuts for that case."""

from ..._model.edit import drop_attribute, set_attribute
from ..conditions import NO_OVERFLOW, NOT_EMPTY
from ..nodes import Builder, NodeProto, Scope, graph, require
from ..rule import Rewrite
from .parts import int64, sliced

_FREE_PADDING = "its auto_pad depends on a size that the graph does not fix"


def pads_of(node: NodeProto, scope: Scope) -> list[int]:
    """Return the pads of a Conv whose result is a single pixel, with auto_pad worked out."""
    count, mode = scope.rank(node.input[0]) - 2, graph.attribute(node, "auto_pad", b"")
    if b"SAME" not in mode:
        return list(graph.attribute(node, "pads", [0] * 2 * count))
    sizes, kernel = ([size or 0 for size in scope.sizes(name)[2:]] for name in node.input[:2])
    require(all((*sizes, *kernel)), _FREE_PADDING)
    steps = graph.attribute(node, "dilations", [1] * count)
    totals = [max((k - 1) * d + 1 - n, 0) for n, k, d in zip(sizes, kernel, steps, strict=True)]
    heads = [(total + (mode == b"SAME_LOWER")) // 2 for total in totals]
    return heads + [total - head for total, head in zip(totals, heads, strict=True)]


def is_one_pixel(node: NodeProto, scope: Scope) -> bool:
    return {*scope.sizes(node.output[0], 0)[2:]} == {1}


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Add a window at the end of the last axis, and drop it again, whatever that axis's size."""
    is_known = is_one_pixel(node, scope)
    require(is_known or b"SAME" not in graph.attribute(node, "auto_pad", b""), _FREE_PADDING)
    *pads, right = pads_of(node, scope)
    set_attribute(node, "pads", [*pads, right + graph.attribute(node, "strides", [1])[-1]])
    drop_attribute(node, "auto_pad")
    result, last = new.redirect(node), scope.rank(node.input[0]) - 1
    if is_known:  # A part that lies in one piece can meet another fault, and a Gather copies it.
        new.op("Gather", node.output[0], int64(new, [0]), axis=last, out=result)
    else:
        sliced(new, scope, node.output[0], ([0], [-1]), [last], result)


TWO_PIXELS = Rewrite(
    "padded the Conv by one more pixel, and cut that off", _build, (NO_OVERFLOW, NOT_EMPTY)
)
