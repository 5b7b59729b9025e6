from ..._model.edit import drop_attribute
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, Scope, graph, require


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(graph.attribute(node, "scale") == 0)
    drop_attribute(node, "scale")
    new.add(node)


FAULT = KnownFault(
    sentence="An attention operator multiplies its scores by a scale of 0, which stands for the "
    "usual scale.",
    effect="wrong",
    owner=InRuntime("DmlOperatorMultiHeadAttention.cpp", "DmlOperatorMultiHeadAttention"),
    operators=("Attention", "GroupQueryAttention", "MultiHeadAttention", "QAttention"),
    matches=lambda node, scope: graph.attribute(node, "scale") == 0,
    rewrite=Rewrite("dropped the attribute scale", _build),
    sample=Sample("""(float[1, 4, 8] q, float[1, 4, 8] k) => (float[1, 4, 8] y) {
        y = com.microsoft.MultiHeadAttention <num_heads = 2, scale = 0.0> (q, k, k) }"""),
    second_opinion="NumPy",
)
