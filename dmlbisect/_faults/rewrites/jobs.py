"""Cuts a fused graph into several, each of which goes to the GPU as a job of its own."""

import numpy as np
from onnx import ModelProto

from ..._model.types import FLOATS
from ..nodes import Builder, NodeProto, Scope, require
from ..rule import Rewrite, nodes_of

_FIRST_WITH_SEQUENCES = 11


def _cut(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Pass the result through a sequence, which DirectML can't have in a fused graph."""
    require(scope.opset >= _FIRST_WITH_SEQUENCES, "its opset has no sequences")
    result = new.redirect(node)
    sequence = new.op("SequenceConstruct", node.output[0])
    same = new.op("SequenceAt", sequence, new.constant(0, np.int64))
    # onnxruntime loses the shape there, and without it would fuse nothing that follows.
    new.op("Reshape", same, new.op("Shape", node.output[0]), out=result)


CUT = Rewrite("ended the fused graph behind the node", _cut)


def cut_places(model: ModelProto, parts: int) -> set[str]:
    """Return the values behind which the main graph falls into parts of about equal length."""
    values = [
        node.output[0]
        for node, scope in nodes_of(model)
        if scope.is_main and len(node.output) == 1 and not scope.is_output(node.output[0])
        if scope.element_type(node.output[0]) in FLOATS and scope.from_data(node.output[0])
    ]
    return {values[len(values) * n // parts] for n in range(1, parts)} if values else set()
