"""The terms of an Einsum of two operands."""

from ..nodes import Builder, NodeProto, graph, require
from .parts import int64, joined


def terms_of(node: NodeProto) -> tuple[str, str, str]:
    """Return the equation's terms. One with an ellipsis or three operands runs on the CPU."""
    equation = graph.attribute(node, "equation").decode().replace(" ", "")
    given, arrow, result = equation.partition("->")
    require(len(node.input) == 2 and "." not in given)
    a, b = given.split(",")
    return a, b, result if arrow else "".join(sorted(c for c in a + b if (a + b).count(c) == 1))


def broadcast_operands(node: NodeProto, new: Builder) -> list[str]:
    """Add the nodes that expand each operand along the axes that it shares with the other."""
    a, b, _ = terms_of(node)
    operands = []
    for slot, (own, other) in enumerate([(a, b), (b, a)]):
        shape = joined(new, new.op("Shape", node.input[1 - slot]), int64(new, [1]))
        wanted = new.op("Gather", shape, int64(new, [(other + c).index(c) for c in own]))
        operands.append(new.op("Expand", node.input[slot], wanted))
    return operands
