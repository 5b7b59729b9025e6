"""Computes one node in fp32."""

from onnx import NodeProto, TensorProto

from ..._model import graph
from ..._model.edit import Builder
from ..._model.precision import retype
from ..rule import Rewrite
from ..scope import Scope, require

HALF, SINGLE = TensorProto.FLOAT16, TensorProto.FLOAT


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    halves = [name for name in dict.fromkeys(node.input) if scope.element_type(name) == HALF]
    require(halves and not any(graph.subgraphs(node)))
    wide = {name: new.op("Cast", name, to=SINGLE) for name in halves}
    narrow = {name: new.name() for name in node.output if scope.element_type(name) == HALF}
    node.input[:] = [wide.get(name, name) for name in node.input]
    node.output[:] = [narrow.get(name, name) for name in node.output]
    retype(node, [HALF], SINGLE)
    new.add(node)
    for result, source in narrow.items():
        new.op("Cast", source, out=result, to=HALF)


IN_FP32 = Rewrite("computed the node in fp32", _build)
