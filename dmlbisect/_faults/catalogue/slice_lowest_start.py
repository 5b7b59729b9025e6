import numpy as np

from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, require
from ..rewrites.parts import END, input_at


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    starts, ends = (scope.constant(input_at(node, slot)) for slot in (1, 2))
    if starts is None or ends is None or starts.shape != ends.shape:
        return False
    return bool(((starts < -END) & (ends < 0) & (ends > -END)).any())


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    starts = scope.constant(input_at(node, 1))
    require(starts is not None)
    assert starts is not None
    node.input[1] = new.constant(np.maximum(starts, -END), starts.dtype)
    new.add(node)


FAULT = KnownFault(
    sentence="A Slice raises if it starts at the lowest integer, and counts its end from the back.",
    effect="error",
    owner=InRuntime("helper/OperatorHelper.cpp", "SliceHelper::Initialize"),
    error="80070057",
    operators=("Slice",),
    matches=_matches,
    rewrite=Rewrite("raised the start to one that fits 32 bits", _build),
    sample=Sample("""(float[6, 3] x) => (float[5, 3] y)
        <int64[1] start = {-9223372036854775807}, int64[1] end = {-1}> {
        y = Slice(x, start, end) }"""),
)
