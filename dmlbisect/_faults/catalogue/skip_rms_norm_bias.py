from ..conditions import NO_OVERFLOW
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, Scope, require
from ..rewrites.parts import input_at, set_input


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(bias := input_at(node, 3))
    node.input[0] = new.op("Add", node.input[0], bias)
    set_input(node, 3, "")
    new.add(node)


FAULT = KnownFault(
    sentence="SkipSimplifiedLayerNormalization adds its bias after it normalises, and not before.",
    effect="wrong",
    owner=InRuntime("DmlOperatorSkipLayerNormalization.cpp", "DmlOperatorSkipLayerNormalization"),
    operators=("SkipSimplifiedLayerNormalization",),
    matches=lambda node, scope: input_at(node, 3),
    rewrite=Rewrite("added the bias in a node of its own", _build, (NO_OVERFLOW,)),
    sample=Sample("""(float[1, 3, 8] x, float[1, 3, 8] skip, float[8] w, float[8] b)
        => (float[1, 3, 8] y) {
        y = com.microsoft.SkipSimplifiedLayerNormalization(x, skip, w, b) }"""),
    second_opinion="NumPy",
    first_runtime="1.18.0",
)
