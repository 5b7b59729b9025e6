from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..neighbours import ACTIVATIONS, fused_into, readers_of
from ..nodes import Builder, NodeProto, ObservedScope, Scope, require
from ..rewrites.parts import set_input, typed


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    readers = [] if node.input[2:] else readers_of(node.output[0], scope)
    return any(each.op_type in ACTIVATIONS and fused_into(each, scope) for each in readers)


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(not any(node.input[2:]))
    set_input(node, 2, typed(new, scope, [0], node.input[0]))
    new.add(node)


FAULT = KnownFault(
    sentence="A Gemm with no bias raises if an activation follows it.",
    effect="error",
    owner=InRuntime("core/graph/dml_ops/dml_defs.cc", "DmlFusedGemm"),
    error="with schema(com.microsoft.dml::DmlFusedGemm:1) has input size 2 not in range",
    operators=("Gemm",),
    matches=_matches,
    rewrite=Rewrite("gave the Gemm a bias of 0", _build),
    sample=Sample("""(float[2, 4] x, float[4, 3] w) => (float[2, 3] y) {
        g = Gemm(x, w)  y = Relu(g) }"""),
)
