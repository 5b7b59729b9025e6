import math

from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, require

_SCALES, _ZERO_POINTS = 4, 5


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    scales, points = (scope.sizes(node.input[slot], 1) for slot in (_SCALES, _ZERO_POINTS))
    counts = [math.prod(size or 0 for size in each) for each in (scales, points)]
    return min(counts) == 1 < max(counts)


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(scope.opset >= 10)
    count = new.op("Gather", new.op("Shape", node.input[3]), new.constant([0], "int64"))
    for slot in (_SCALES, _ZERO_POINTS):
        node.input[slot] = new.op("Expand", node.input[slot], count)
    new.add(node)


FAULT = KnownFault(
    sentence="QLinearConv raises if its filters have a scale each and one zero point for all, or "
    "the other way round.",
    effect="error",
    owner=InRuntime("DmlOperatorQLinearConv.cpp", "DmlOperatorQLinearConv", inferred=True),
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("QLinearConv",),
    matches=_matches,
    rewrite=Rewrite("gave each filter its own scale and zero point", _build),
    sample=Sample(
        """(uint8[1, 1, 4, 4] x) => (uint8[1, 2, 4, 4] y) <uint8[2, 1, 1, 1] w = {3, 7},
        float s = {0.5}, uint8 z = {1}, float[2] each = {0.1, 0.2}> {
        y = QLinearConv(x, s, z, w, each, z, s, z) }"""
    ),
    second_opinion="NumPy",
)
