import numpy as np

from ..fault import KnownFault, Perhaps, Sample

FAULT = KnownFault(
    id="grid-sample-empty",
    sentence="GridSample crashes if its grid is empty.",
    effect="crash",
    operators=("GridSample",),
    matches=lambda node, scope: (
        scope.is_empty(node.input[1])
        or (scope.is_sized_by_data(node.input[1]) and Perhaps("there is no point to sample"))
    ),
    rewrite=None,
    sample=Sample(
        """(float[1, 2, 4, 4] x, float[1, 0, 3, 2] g) => (float[1, 2, 0, 3] y) {
        y = GridSample(x, g) }""",
        opset=16,
        values={"g": np.zeros((1, 0, 3, 2))},
    ),
    second_opinion="the specification, by which the result is empty",
    first_runtime="1.15.0",
)
