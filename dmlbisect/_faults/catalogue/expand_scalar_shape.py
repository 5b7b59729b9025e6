from ..fault import KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, Scope
from ..rewrites.parts import int64


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    node.input[1] = new.op("Reshape", node.input[1], int64(new, [-1]))
    new.add(node)


FAULT = KnownFault(
    sentence="An Expand raises if its shape is a scalar, and no vector.",
    effect="error",
    owner="model",
    error="MLOperatorAuthorImpl.cpp(2818) ... 80070057",
    operators=("Expand",),
    matches=lambda node, scope: not scope.sizes(node.input[1], 1),
    rewrite=Rewrite("made a vector of the shape", _build),
    sample=Sample("(float[1] x) => (float[3] y) <int64 size = {3}> { y = Expand(x, size) }"),
    second_opinion="NumPy",
)
