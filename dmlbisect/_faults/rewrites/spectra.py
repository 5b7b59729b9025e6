"""Finds the axis of a DFT, which is an attribute before opset 20 and an input from then on."""

from ..nodes import Builder, NodeProto, ObservedScope, Scope, graph
from .parts import input_at, int64


def is_inverse_of_real(node: NodeProto) -> bool:
    flags = (graph.attribute(node, name) for name in ("inverse", "onesided"))
    return node.op_type == "DFT" and all(flags)


def axes_met(node: NodeProto, scope: ObservedScope) -> list[int]:
    """Return the axis, or each that was observed if it is fed."""
    if given := input_at(node, 2):
        return [int(each[0]) for each in scope.values_met(given)]
    return [usual_axis(node, scope)]


def dft_axis(node: NodeProto, scope: Scope, new: Builder) -> str:
    """Add the nodes that give the axis as a vector of one number."""
    if given := input_at(node, 2):
        return new.op("Reshape", given, int64(new, [1]))
    return int64(new, [usual_axis(node, scope)])


def usual_axis(node: NodeProto, scope: Scope) -> int:
    return int(graph.attribute(node, "axis", 1 if scope.opset < 20 else -2))
