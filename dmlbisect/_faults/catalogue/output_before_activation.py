from ..fault import InRuntime, KnownFault, Sample
from ..kernels import has_kernel
from ..neighbours import ACTIVATIONS, fused_into, source_of
from ..nodes import NodeProto, ObservedScope
from ..rewrites import barriers


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    if not scope.is_output(source_of(node.input[0], scope)):
        return False
    return bool((maker := fused_into(node, scope)) and has_kernel(maker, scope))


FAULT = KnownFault(
    sentence="A model raises if an output from a Conv, a product, a sum or a normalisation also "
    "goes into an activation. Before onnxruntime 1.24, it is wrong instead.",
    effect="error",
    owner=InRuntime("src/GraphTransformer.cpp", "GraphTransformer::PerformOperatorFusion"),
    error="Failed to find node output or a constant initializer producing output",
    operators=ACTIVATIONS,
    matches=_matches,
    rewrite=barriers.before(0),
    sample=Sample("""(float[2, 4] x, float[4, 3] w) => (float[2, 3] logits, float[2, 3] y) {
        logits = MatMul(x, w)  y = Sigmoid(logits) }"""),
)
