"""Finds the caches of keys and values that GroupQueryAttention keeps, and their counts of rows."""

from onnx import ModelProto, NodeProto

from . import graph


def counts_of_keys(node: NodeProto) -> list[str]:
    """Return the inputs that hold each sequence's count of keys less 1, and the largest count.

    The CPU does not check them, and reads outside the cache if they don't fit it.
    """
    return [*node.input[5:7]] if node.op_type == "GroupQueryAttention" else []


def caches_in(model: ModelProto) -> list[str]:
    """Return the present keys and values. Their last rows may be unused, and then hold anything."""
    nodes = filter(counts_of_keys, graph.nested(model.graph.node))
    return [name for node in nodes for name in node.output[1:3] if name]
