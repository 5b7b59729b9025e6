import numpy as np

from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, Scope, require
from ..rewrites.parts import END, input_at, int64

_FARTHEST = END - 1


def _is_far(node: NodeProto, scope: Scope) -> bool:
    k = scope.constant(input_at(node, 1))
    return k is not None and bool(((k > _FARTHEST) | (k < -END)).any())


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(_is_far(node, scope))
    node.input[1] = int64(new, np.clip(np.asarray(scope.constant(node.input[1])), -END, _FARTHEST))
    new.add(node)


FAULT = KnownFault(
    sentence="Trilu is wrong if k is the largest int32, or beyond 32 bits.",
    effect="wrong",
    owner=InRuntime("DmlOperatorTrilu.cpp", "DmlOperatorTrilu"),
    operators=("Trilu",),
    matches=_is_far,
    rewrite=Rewrite("moved the diagonal to one that fits 32 bits", _build),
    sample=Sample(
        """(float[3, 4] x) => (float[3, 4] y) <int64 k = {2147483647}> {
        y = Trilu <upper = 0> (x, k) }""",
        opset=14,
    ),
)
