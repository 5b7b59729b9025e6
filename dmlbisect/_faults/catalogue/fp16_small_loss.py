from ..fault import KnownFault, Sample
from ..nodes import NodeProto, ObservedScope
from ..rewrites.widening import HALF, IN_FP32


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    return scope.element_type(node.input[0]) == HALF


FAULT = KnownFault(
    sentence="SoftmaxCrossEntropyLoss in fp16 rounds a small loss to 0.",
    effect="wrong",
    owner="shader",
    operators=("SoftmaxCrossEntropyLoss",),
    matches=_matches,
    rewrite=IN_FP32,
    # One such loss is within the noise of fp16, so the sample adds up many.
    sample=Sample(
        """(float16[256, 3] x, int64[256] labels) => (float16 y) {
        y = SoftmaxCrossEntropyLoss <reduction = "sum"> (x, labels) }""",
        values={"x": [[9, 0, 0]] * 256, "labels": [0] * 256},
    ),
)
