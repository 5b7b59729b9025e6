from ..fault import KnownFault, Perhaps, Sample
from ..nodes import NodeProto, ObservedScope, graph
from ..rewrites.resampling import WRITTEN_OUT, inputs_of, runs_on_directml


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    if not (graph.attribute(node, "antialias") and runs_on_directml(node)):
        return False
    if (scales := scope.constant(inputs_of(node)[2])) is not None and scales.size:
        return bool((scales < 1).any())
    before = scope.sizes(node.input[0])
    pairs = [*zip(before, scope.sizes(node.output[0], len(before)), strict=True)]
    if any(old and new and new < old for old, new in pairs):
        return True
    return any(None in pair for pair in pairs[-2:]) and Perhaps("it shrinks an axis")


FAULT = KnownFault(
    sentence="A linear Resize to a smaller size ignores antialias=1.",
    effect="wrong",
    owner="directml",
    operators=("Resize",),
    matches=_matches,
    rewrite=WRITTEN_OUT,
    sample=Sample(
        """(float[1, 2, 9, 11] x) => (float[1, 2, 4, 5] y) <int64[4] size = {1, 2, 4, 5}> {
        y = Resize <mode = "linear", antialias = 1> (x, , , size) }""",
        opset=18,
    ),
    first_runtime="1.19.0",
)
