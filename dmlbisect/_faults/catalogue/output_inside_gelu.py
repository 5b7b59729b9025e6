from ..fault import InRuntime, KnownFault, Sample
from ..neighbours import readers_of
from ..nodes import NodeProto, ObservedScope
from ..rewrites import barriers
from ..rewrites.widening import HALF


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    """Match the cube of an fp16 GELU. In that type, Casts keep the CPU from fusing the GELU."""
    if not scope.is_output(cube := node.output[0]) or scope.element_type(cube) != HALF:
        return False
    for op in ("Mul", "Add", "Mul", "Tanh"):
        if [each.op_type for each in readers_of(cube, scope)] != [op]:
            return False
        cube = scope.readers(cube)[0].output[0]
    return True


FAULT = KnownFault(
    sentence="An fp16 model raises if the cube in the tanh form of GELU is also an output.",
    effect="error",
    owner=InRuntime("core/optimizer/fast_gelu_fusion.cc", "FastGeluFusion::CheckSecondFormula"),
    error="Failed to find node output or a constant initializer producing output",
    operators=("Pow",),
    matches=_matches,
    rewrite=barriers.after(),
    sample=Sample(
        """(float16[4] x) => (float16[4] cube, float16[4] y)
        <float16 three = {16896}, float16 a = {10681}, float16 b = {14946}, float16 half = {14336},
        float16 one = {15360}> {
        cube = Pow(x, three)  m = Mul(cube, a)  s = Add(x, m)  u = Mul(s, b)  t = Tanh(u)
        h = Mul(x, half)  p = Add(t, one)  g = Mul(h, p)  y = Neg(g) }"""
    ),
)
