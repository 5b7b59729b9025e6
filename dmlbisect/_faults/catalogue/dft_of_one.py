from onnx import NodeProto

from ..._model import graph
from ..._model.edit import Builder
from ..fault import KnownFault, Sample
from ..rewrites.parts import input_at, typed
from ..rule import Rewrite
from ..scope import Scope, require


def _matches(node: NodeProto, scope: Scope) -> bool:
    if length := input_at(node, 1):
        return any((each == 1).all() for each in scope.values_met(length))
    usual = [[graph.attribute(node, "axis", 1 if scope.opset < 20 else -2)]]
    axes = scope.values_met(node.input[2]) if input_at(node, 2) else usual
    return any(scope.shape(node.input[0])[axis[0]] == 1 for axis in axes)


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """A real signal gets an imaginary part of 0."""
    x = node.input[0]
    require(not input_at(node, 1) and (parts := scope.shape(x)[-1]) in (1, 2))
    new.op("Mul", x, typed(new, scope, [1, parts == 2], x), out=node.output[0])


FAULT = KnownFault(
    id="dft-of-one-sample",
    sentence="A DFT of length 1 leaves its result unwritten.",
    effect="wrong",
    operators=("DFT",),
    matches=_matches,
    rewrite=Rewrite("replaced the DFT with its input", _build),
    sample=Sample("(float[3, 1, 2] x) => (float[3, 1, 2] y) { y = DFT(x) }", opset=17),
    first_runtime="1.13.0",
)
