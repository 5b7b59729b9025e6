from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, Scope, require
from ..rewrites.parts import int64


def _is_scalar(node: NodeProto, scope: Scope) -> bool:
    return bool(node.domain) and not scope.sizes(node.input[1], 2)


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(_is_scalar(node, scope))
    node.input[1] = new.op("Reshape", node.input[1], int64(new, [1]))
    new.add(node)


FAULT = KnownFault(
    sentence="RotaryEmbedding raises if its first position is a scalar, and it has several tokens.",
    effect="error",
    owner=InRuntime("DmlOperatorRotaryEmbedding.cpp", "DmlOperatorRotaryEmbedding"),
    error="MLOperatorAuthorImpl.cpp(2508) ... 80070057",
    operators=("RotaryEmbedding",),
    matches=lambda node, scope: _is_scalar(node, scope) and scope.sizes(node.input[0], 3)[-2] != 1,
    rewrite=Rewrite("made the position a vector", _build),
    sample=Sample("""(float[1, N, 8] x, float[32, 4] cos, float[32, 4] sin) => (float[1, N, 8] y)
        <int64 first = {2}> { y = com.microsoft.RotaryEmbedding(x, first, cos, sin) }"""),
    second_opinion="NumPy",
)
