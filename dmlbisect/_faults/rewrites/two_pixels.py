"""Keeps a Conv whose result is a single pixel away from DirectML's shortcuts for that case."""

from onnx import NodeProto

from ..._model import graph
from ..._model.edit import Builder, drop_attribute, set_attribute
from ..rule import Rewrite
from ..scope import Scope, require
from .parts import whole


def pads_of(node: NodeProto, scope: Scope) -> list[int]:
    """Return the pads of a Conv whose result is a single pixel, with auto_pad worked out."""
    count, mode = scope.rank(node.input[0]) - 2, graph.attribute(node, "auto_pad", b"")
    if b"SAME" not in mode:
        return list(graph.attribute(node, "pads", [0] * 2 * count))
    sizes, kernel = ([size or 0 for size in scope.sizes(name)[2:]] for name in node.input[:2])
    require(all((*sizes, *kernel)))
    steps = graph.attribute(node, "dilations", [1] * count)
    totals = [max((k - 1) * d + 1 - n, 0) for n, k, d in zip(sizes, kernel, steps, strict=True)]
    heads = [(total + (mode == b"SAME_LOWER")) // 2 for total in totals]
    return heads + [total - head for total, head in zip(totals, heads, strict=True)]


def is_one_pixel(node: NodeProto, scope: Scope) -> bool:
    return {*scope.sizes(node.output[0], 0)[2:]} == {1} and not scope.is_rewritten(node)


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(is_one_pixel(node, scope))
    *pads, right = pads_of(node, scope)
    set_attribute(node, "pads", [*pads, right + graph.attribute(node, "strides", [1])[-1]])
    drop_attribute(node, "auto_pad")
    result, last = new.redirect(node), scope.rank(node.input[0]) - 1
    new.op("Gather", node.output[0], whole(new, [0]), axis=last, out=result)


TWO_PIXELS = Rewrite("padded the Conv to two pixels, and took the first", _build)
