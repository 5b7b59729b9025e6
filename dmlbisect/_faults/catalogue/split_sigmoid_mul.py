from ..fault import KnownFault, Perhaps, Sample
from ..neighbours import maker_of, readers_of, source_of
from ..nodes import NodeProto, ObservedScope
from ..rewrites import barriers


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    switch = source_of(node.input[0], scope)
    if not (split := maker_of(switch, scope, "Split")):
        return False
    products = [each for each in readers_of(node.output[0], scope) if each.op_type == "Mul"]
    factors = {source_of(name, scope) for product in products for name in product.input}
    if not any(scope.maker(name) is split for name in factors - {switch}):
        return False
    return scope.is_fixed(switch) or Perhaps("the session fixes the free dimensions")


FAULT = KnownFault(
    sentence="In a fused graph, one part of a Split times the Sigmoid of another part is wrong.",
    effect="wrong",
    owner="directml",
    operators=("Sigmoid",),
    matches=_matches,
    rewrite=barriers.before(0),
    sample=Sample("""(float[1, 8, 16] x) => (float[1, 4, 16] y) {
        a, b = Split <axis = 1> (x)  s = Sigmoid(b)  y = Mul(a, s) }"""),
    measured_on=(("1.13.1", "1.17.3"), ("1.15.4", "1.24.4")),
    last_good="1.12.1",
    report="https://github.com/microsoft/onnxruntime/issues/32146",
)
