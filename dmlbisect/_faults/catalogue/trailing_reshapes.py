from ..fault import KnownFault, Sample
from ..nodes import NodeProto, ObservedScope
from ..rewrites import barriers

_RESHAPES = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    maker = scope.maker(node.input[0])
    return bool(maker and maker.op_type in _RESHAPES and scope.is_output(node.output[0]))


FAULT = KnownFault(
    sentence="A fused graph raises if it ends in two nodes that only change a shape.",
    effect="error",
    owner="directml",
    error="80070057",
    operators=_RESHAPES,
    matches=_matches,
    rewrite=barriers.after(barriers.MAXIMUM),
    sample=Sample("""(float[2, 3, 4] x) => (float[2, 3, 4] y) <int64[1] one = {1}> {
        m = Mul(x, x)  u = Unsqueeze(m, one)  y = Squeeze(u, one) }"""),
    measured_on=(("1.9.0", "1.12.1"), ("1.9.0", "1.24.4")),
    fixed_in="1.9.1",
)
