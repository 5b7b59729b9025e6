from onnx import NodeProto

from ..._model import graph
from ..fault import KnownFault, Sample
from ..rewrites.resampling import WRITTEN_OUT, runs_on_directml
from ..scope import Scope


def _matches(node: NodeProto, scope: Scope) -> bool:
    if not (graph.attribute(node, "antialias") and runs_on_directml(node)):
        return False
    if (scales := scope.constant("".join(node.input[2:3]))) is not None and scales.size:
        return bool((scales < 1).any())
    pairs = zip(
        scope.shape(node.input[0]), next(scope.shapes_met(node.output[0]), ()), strict=False
    )
    grows = [
        old <= new if isinstance(old, int) and isinstance(new, int) else old and old == new
        for old, new in pairs
    ]
    return not (grows and all(grows))


FAULT = KnownFault(
    id="resize-antialias",
    sentence="A linear Resize to a smaller size ignores antialias=1.",
    effect="wrong",
    operators=("Resize",),
    matches=_matches,
    rewrite=WRITTEN_OUT,
    sample=Sample(
        """(float[1, 2, 9, 11] x) => (float[1, 2, 4, 5] y) <int64[4] size = {1, 2, 4, 5}> {
        y = Resize <mode = "linear", antialias = 1> (x, , , size) }""",
        opset=18,
    ),
)
