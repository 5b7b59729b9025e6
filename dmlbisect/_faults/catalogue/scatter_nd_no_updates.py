import numpy as np

from ..fault import InRuntime, KnownFault, Perhaps, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, TensorProto, require

_CHOSEN = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.INT32, TensorProto.INT64)


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    if any(map(scope.is_empty, node.input[1:])):
        return not scope.is_empty(node.input[0])
    return scope.is_sized_by_data(node.input[1]) and Perhaps("it has no updates")


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(scope.element_type(node.input[0]) in _CHOSEN, "the CPU has no Where for its type")
    filled = new.op("Cast", new.op("Size", node.input[2]), to=TensorProto.BOOL)
    result = new.redirect(node)
    new.op("Where", filled, node.output[0], node.input[0], out=result)


FAULT = KnownFault(
    sentence="A ScatterND with no updates leaves its result unwritten.",
    effect="wrong",
    owner=InRuntime("DmlOperator.cpp", "DmlOperator::SetDmlOperatorDesc", inferred=True),
    operators=("ScatterND",),
    matches=_matches,
    rewrite=Rewrite("gave the data as it is where there are no updates", _build),
    keeps_pattern=True,
    sample=Sample(
        """(float[4, 3] x, int64[0, 1] at, float[0, 3] updates) => (float[4, 3] y) {
        y = ScatterND(x, at, updates) }""",
        values={"at": np.zeros((0, 1)), "updates": np.zeros((0, 3))},
    ),
)
