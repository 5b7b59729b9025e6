from onnx import NodeProto

from ..fault import KnownFault, Sample
from ..rewrites.widening import HALF, IN_FP32
from ..scope import Scope


def _matches(node: NodeProto, scope: Scope) -> bool:
    return scope.element_type(node.input[0]) == HALF


FAULT = KnownFault(
    id="fp16-small-loss",
    sentence="SoftmaxCrossEntropyLoss in fp16 rounds a small loss to 0.",
    effect="wrong",
    operators=("SoftmaxCrossEntropyLoss",),
    matches=_matches,
    rewrite=IN_FP32,
    sample=Sample(
        """(float16[2, 3] x, int64[2] labels) => (float16[2] y) {
        y = SoftmaxCrossEntropyLoss <reduction = "none"> (x, labels) }""",
        values={"x": [[9, 0, 0], [10, 0, 0]], "labels": [0, 0]},
    ),
)
