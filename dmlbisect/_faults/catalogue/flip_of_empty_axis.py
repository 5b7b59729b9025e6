import numpy as np

from ..._model.inputs.arrays import Array
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, require
from ..rewrites.parts import input_at
from ..shapes import shape_of


def _forward_steps(node: NodeProto, scope: Scope) -> Array | None:
    """Return the steps with 1 on each axis of size 0, if one of those runs backwards."""
    steps = scope.constant(input_at(node, 4))
    if steps is None or steps.min(initial=0) >= 0 or 0 not in scope.sizes(node.input[0], 0):
        return None
    if (axes := scope.constant(input_at(node, 3))) is None:
        return None
    empty = np.array([scope.shape(node.input[0])[axis] == 0 for axis in axes])
    return np.where(empty, 1, steps) if (steps[empty] < 0).any() else None


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    if _forward_steps(node, scope) is None:
        return False
    return not any(0 in (shape_of(each) or ()) for each in scope.declarations(node.output[0]))


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(
        (steps := _forward_steps(node, scope)) is not None, "the graph does not fix that size at 0"
    )
    node.input[4] = new.constant(steps, np.asarray(steps).dtype)
    new.add(node)


FAULT = KnownFault(
    sentence="A Slice raises if it runs backwards along an axis whose size is fixed at 0, unless "
    "the model declares that the result is empty.",
    effect="error",
    owner=InRuntime("src/MLOperatorAuthorImpl.cpp", "InferAndVerifyOutputSizes"),
    error="MLOperatorAuthorImpl.cpp(2853) ... 80070057",
    operators=("Slice",),
    matches=_matches,
    rewrite=Rewrite("made the Slice run forwards along that axis", _build),
    sample=Sample(
        """(float[0, 3] x) => (float[N, 3] y)
        <int64[1] back = {-1}, int64[1] end = {-9223372036854775807}, int64[1] axis = {0}> {
        y = Slice(x, back, end, axis, back) }""",
        values={"x": np.zeros((0, 3))},
    ),
    fixed_in_runtime="1.30.0",
)
