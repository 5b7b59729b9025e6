import numpy as np

from ..fault import InRuntime, KnownFault, Sample
from ..nodes import NodeProto, ObservedScope, graph
from ..rewrites.widening import HALF, IN_FP32

# A variance overflows fp16 from an RMS of 256 on. Half of that leaves room for other inputs.
_LOUD = 128
_FLAT = 2.0**-14  # fp16 loses digits below this.
_USUAL_EPSILON = float(np.float32(1e-5))  # This one hides that loss.


def _watches(node: NodeProto, scope: ObservedScope) -> list[str]:
    summed = node.input[: 2 if node.op_type.startswith("Skip") else 1]
    return [name for name in summed if scope.element_type(name) == HALF]


def _is_at_risk(node: NodeProto, scope: ObservedScope) -> bool:
    seen = [each for name in _watches(node, scope) for each in scope.observations(name)]
    usual = 1e-12 if node.op_type.startswith("Skip") else _USUAL_EPSILON
    bare = graph.attribute(node, "epsilon", usual) < _USUAL_EPSILON
    return any(each.loudest_row > _LOUD or (bare and each.flattest_row < _FLAT) for each in seen)


def _has_risk(op: str, scope: ObservedScope) -> bool:
    return any(_is_at_risk(node, scope) for node in scope.body.node if node.op_type == op)


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    """Match all the skip norms of a model if one is at risk, since they add up one stream."""
    if node.op_type.startswith("Skip"):
        return bool(_watches(node, scope)) and scope.remembered(_has_risk, node.op_type)
    return _is_at_risk(node, scope)


FAULT = KnownFault(
    sentence="An fp16 normalisation is wrong where the variance of its input overflows fp16, "
    "or where both that variance and epsilon are too small for fp16.",
    effect="wrong",
    owner=InRuntime("DmlOperatorLayerNormalization.cpp", "DmlOperatorLayerNormalization"),
    operators=(
        "InstanceNormalization",
        "LayerNormalization",
        "SimplifiedLayerNormalization",
        "SkipLayerNormalization",
        "SkipSimplifiedLayerNormalization",
    ),
    matches=_matches,
    watches=_watches,
    only_if="a row of its input has an RMS of 256 or more, or hardly varies",
    rewrite=IN_FP32,
    sample=Sample(
        """(float16[N, 64] x, float16[64] w) => (float16[N, 64] y) {
        y = LayerNormalization(x, w) }""",
        opset=17,
        values={"x": 700 * np.sin(np.arange(256).reshape(4, 64))},
    ),
    report="https://github.com/microsoft/onnxruntime/issues/17692",
    first_runtime="1.14.0",
)
