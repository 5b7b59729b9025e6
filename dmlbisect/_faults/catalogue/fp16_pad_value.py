from ..fault import InRuntime, KnownFault, Sample
from ..nodes import graph
from ..rewrites.widening import HALF, IN_FP32

FAULT = KnownFault(
    sentence="Before opset 11, a Pad of fp16 numbers fills in garbage for a value other than 0.",
    effect="wrong",
    owner=InRuntime("src/DmlCommon.h", "CastToClampedScalarUnion"),
    operators=("Pad",),
    matches=lambda node, scope: (
        graph.attribute(node, "value")
        and graph.attribute(node, "mode", b"constant") == b"constant"
        and max(graph.attribute(node, "pads")) > 0
        and scope.element_type(node.input[0]) == HALF
    ),
    rewrite=IN_FP32,
    sample=Sample(
        "(float16[2, 2] x) => (float16[2, 4] y) { y = Pad <pads = [0, 1, 0, 1], value = 3.0> (x) }",
        opset=10,
    ),
    second_opinion="NumPy",
)
