"""Keeps a value in fp32 between two nodes that were widened, since fp16 might not hold it."""

import re
from collections.abc import Callable, Sequence

from onnx import NodeProto, TensorProto

from .._model import graph
from .._model.edit import reading

OUT_OF_RANGE = "fp16-range"
_OWN_NAME = re.compile(rf"/dml-({OUT_OF_RANGE}|fp16-\w+-overflow)_*/\d+$")


def is_own_cast(node: NodeProto) -> bool:
    """Tell whether a cure for the range of fp16 has added this Cast."""
    return node.op_type == "Cast" and bool(_OWN_NAME.search(node.name))


def joined(nodes: Sequence[NodeProto], is_output: Callable[[str], bool]) -> list[NodeProto]:
    """Leave out each such cast to fp16 and back."""
    own = [node for node in nodes if is_own_cast(node)]
    narrowing = (node for node in own if graph.attribute(node, "to") == TensorProto.FLOAT16)
    sources = {node.output[0]: node.input[0] for node in narrowing}
    widening = (node for node in own if graph.attribute(node, "to") == TensorProto.FLOAT)
    if not (wide := {n.output[0]: sources[n.input[0]] for n in widening if n.input[0] in sources}):
        return [*nodes]
    kept = [node for node in nodes if wide.keys().isdisjoint(node.output)]
    kept = [node if wide.keys().isdisjoint(node.input) else reading(node, wide) for node in kept]
    read = {name for node in kept for name in graph.reads(node)}
    unread = {name for name in sources if name not in read and not is_output(name)}
    return [node for node in kept if unread.isdisjoint(node.output)]
