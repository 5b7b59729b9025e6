from ..fault import InRuntime, KnownFault, Perhaps, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope
from ..rewrites.parts import cycled


def _watches(node: NodeProto, scope: ObservedScope) -> list[str]:
    """Return the two inputs if the model lets their batches differ."""
    batches = {scope.shape(name)[0] for name in node.input[:2] if scope.is_typed(name)}
    free = len(batches) > 1 and batches <= scope.analysis.input_sizes
    return [*node.input[:2]] if free else []


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    x, skip = (scope.sizes(name, 3) for name in node.input[:2])
    if len(x) != 3 or (len(skip) == 3 and skip[0] != 1):
        return False
    return x[0] > 1 if x[0] is not None else Perhaps("the batch is above 1")


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Repeat the skip input's rows until they fill the batch, as the CPU does."""
    x, skip = node.input[:2]
    if scope.rank(skip) == 2:
        node.input[1] = new.op("Expand", skip, new.op("Shape", x))
    else:
        node.input[1] = cycled(new, scope, skip, x)
    new.add_marked(node)


FAULT = KnownFault(
    sentence="SkipLayerNormalization is wrong if one skip input serves a whole batch.",
    effect="wrong",
    owner=InRuntime("DmlOperatorSkipLayerNormalization.cpp", "DmlOperatorSkipLayerNormalization"),
    operators=("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"),
    matches=_matches,
    watches=_watches,
    only_if="the batches differ",
    rewrite=Rewrite("expanded the skip input to the batch", _build),
    keeps_pattern=True,
    sample=Sample("""(float[2, 3, 8] x, float[1, 3, 8] skip, float[8] w) => (float[2, 3, 8] y) {
        y = com.microsoft.SkipLayerNormalization(x, skip, w) }"""),
    second_opinion="NumPy",
)
