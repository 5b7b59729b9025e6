from ..fault import InRuntime, KnownFault, Sample
from ..rewrites.ranks import WITH_FOUR_AXES

FAULT = KnownFault(
    sentence="An InstanceNormalization of five axes raises.",
    effect="error",
    owner=InRuntime(
        "DmlOperatorInstanceNormalization.cpp", "DmlOperatorInstanceNormalization", inferred=True
    ),
    error="AbiCustomRegistry.cpp(507) ... 80070057",
    operators=("InstanceNormalization",),
    matches=lambda node, scope: scope.rank(node.input[0]) > 4,
    rewrite=WITH_FOUR_AXES,
    sample=Sample("""(float[1, 4, 2, 3, 4] x, float[4] g, float[4] b) => (float[1, 4, 2, 3, 4] y) {
        y = InstanceNormalization(x, g, b) }"""),
    measured_on=(("1.9.0", "1.12.1"),),
    fixed_in_runtime="1.13.1",
)
