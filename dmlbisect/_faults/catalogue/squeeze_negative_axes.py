from ..._model.edit import set_attribute
from ..fault import KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, Scope, graph, require


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(axes := graph.attribute(node, "axes"))
    set_attribute(node, "axes", sorted(axis % scope.rank(node.input[0]) for axis in axes))
    new.add(node)


FAULT = KnownFault(
    sentence="Before opset 11, a Squeeze raises if it counts an axis from the end.",
    effect="error",
    owner="model",
    error="MLOperatorAuthorImpl.cpp(2844) ... 80070057",
    operators=("Squeeze",),
    matches=lambda node, scope: scope.opset < 11 and min(graph.attribute(node, "axes", [0])) < 0,
    rewrite=Rewrite("counted the axes from the start", _build),
    sample=Sample(
        "(float[N, 1] x) => (float[N] y) { t = Squeeze <axes = [-1]> (x)  y = Tanh(t) }", opset=10
    ),
)
