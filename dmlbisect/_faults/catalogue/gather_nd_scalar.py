from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, require


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    indices = scope.sizes(node.input[1], 0)
    return len(indices) == 1 and indices[0] == scope.rank(node.input[0])


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(scope.rank(node.input[1]) == 1)
    node.input[1] = scope.with_axes(new, "Unsqueeze", node.input[1], [0])
    result = new.redirect(node)
    scope.with_axes(new, "Squeeze", node.output[0], [0], out=result)


FAULT = KnownFault(
    sentence="GatherND raises if its result is a scalar.",
    effect="error",
    owner=InRuntime("helper/OperatorHelper.cpp", "GatherNdHelper::GetOutputShapes"),
    error="MLOperatorAuthorImpl.cpp(2818) ... 80070057",
    operators=("GatherND",),
    matches=_matches,
    rewrite=Rewrite("gathered a vector of one element", _build),
    sample=Sample("(float[3, 4] x) => (float y) <int64[2] at = {1, 2}> { y = GatherND(x, at) }"),
)
