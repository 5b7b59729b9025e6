"""Squeezes every axis of size 1 without asking DirectML to find them."""

from ..conditions import NOT_EMPTY
from ..nodes import Builder, NodeProto, Scope, graph, require
from ..rule import Rewrite
from .parts import input_at, int64


def has_empty_axes(node: NodeProto, scope: Scope) -> bool:
    return bool(axes := input_at(node, 1)) and scope.sizes(axes, 1) == (0,)


def has_no_axes(node: NodeProto, scope: Scope) -> bool:
    return not (input_at(node, 1) or graph.attribute(node, "axes"))


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Find the axes in each run, since a free size may be 1 too."""
    require(scope.opset >= 9 and (has_no_axes(node, scope) or has_empty_axes(node, scope)))
    shape = new.op("Shape", node.input[0])
    others = new.op("Compress", shape, new.op("Not", new.op("Equal", shape, int64(new, 1))), axis=0)
    new.op("Reshape", node.input[0], others, out=node.output[0])


BY_RESHAPE = Rewrite("reshaped the input to its sizes other than 1", _build, (NOT_EMPTY,))
