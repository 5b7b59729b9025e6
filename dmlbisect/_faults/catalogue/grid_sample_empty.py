import numpy as np

from ..fault import InRuntime, KnownFault, Perhaps, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, TensorProto, require
from ..rewrites.parts import int64, sliced


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    grid = node.input[1]
    return scope.is_empty(grid) or (
        scope.is_sized_by_data(grid) and Perhaps("there is no point to sample")
    )


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Pad the grid in fp64, and so on the CPU, since DirectML skips a node with an empty input."""
    require(scope.rank(grid := node.input[1]) == 4 and (kind := scope.element_type(grid)))
    wide = new.op("Cast", grid, to=TensorProto.DOUBLE)
    node.input[1] = new.op("Cast", new.op("Pad", wide, int64(new, [0] * 5 + [1, 1, 0])), to=kind)
    result = new.redirect(node)
    sliced(new, scope, node.output[0], ([0, 0], [-1, -1]), [2, 3], result)


FAULT = KnownFault(
    sentence="GridSample crashes if its grid is empty.",
    effect="crash",
    owner=InRuntime("DmlGridSample.h", "DmlGridSampleOperator::Compute"),
    operators=("GridSample",),
    matches=_matches,
    rewrite=Rewrite("sampled one more row and column, and cut them off", _build),
    keeps_pattern=True,
    sample=Sample(
        """(float[1, 2, 4, 4] x, float[1, 0, 3, 2] g) => (float[1, 2, 0, 3] y) {
        y = GridSample(x, g) }""",
        opset=16,
        values={"g": np.zeros((1, 0, 3, 2))},
    ),
    second_opinion="the specification, by which the result is empty",
    first_runtime="1.15.0",
)
