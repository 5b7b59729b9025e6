from ..fault import InRuntime, KnownFault, Sample
from ..neighbours import is_fused_product, is_scaling, maker_of, readers_of
from ..nodes import NodeProto, ObservedScope, Scope, graph
from ..rewrites import barriers


def _is_a_fused_product(name: str, scope: Scope) -> bool:
    scaling = maker_of(name, scope, "Div", "Mul")
    names = scaling.input if scaling and is_scaling(scaling, scope) else [name]
    products = (maker_of(each, scope, "FusedMatMul", "MatMul") for each in names)
    return any(is_fused_product(product, scope) for product in products if product)


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    x, axis = node.input[0], graph.attribute(node, "axis", 1)
    if scope.opset >= 13 or axis == -1 or not _is_a_fused_product(x, scope):
        return False
    later = scope.shape(x)[axis + 1 :]
    return any(size != 1 for size in later) and len(readers_of(x, scope)) == 1


FAULT = KnownFault(
    sentence="Before opset 13, a Softmax after a scaled MatMul covers one axis, and not all from "
    "that one on.",
    effect="wrong",
    owner=InRuntime("core/optimizer/matmul_activation_fusion.cc", "IsFusableActivation"),
    operators=("Softmax",),
    matches=_matches,
    rewrite=barriers.before(0),
    sample=Sample(
        """(float[2, 3, 4] a, float[2, 4, 5] b) => (float[2, 3, 5] y) <float k = {0.4}> {
        p = MatMul(a, b)  m = Mul(p, k)  y = Softmax <axis = 1> (m) }""",
        opset=11,
    ),
    first_runtime="1.15.0",
)
