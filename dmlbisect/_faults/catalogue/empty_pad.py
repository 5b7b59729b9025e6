import numpy as np

from ..fault import InRuntime, KnownFault, Perhaps, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, TensorProto, graph, require
from ..rewrites.parts import input_at, int64, typed

_CHOSEN = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.INT32, TensorProto.INT64)


def _watches(node: NodeProto, scope: ObservedScope) -> list[str]:
    """Return the data if it is an input of the model, which takes no run to look at."""
    return [name for name in scope.from_data(node.input[0]) if not scope.maker(name)]


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    """Only a constant can fill an empty axis."""
    if graph.attribute(node, "mode", b"constant") != b"constant" or scope.is_empty(node.output[0]):
        return False
    x = node.input[0]
    return scope.is_empty(x) or (scope.is_sized_by_data(x) and Perhaps("its input is empty"))


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    x = node.input[0]
    require(scope.opset >= 9 and graph.attribute(node, "mode", b"constant") == b"constant")
    require(scope.rank(x))
    require(scope.element_type(x) in _CHOSEN, "the CPU has no Where for its type")
    value = input_at(node, 2) or typed(new, scope, graph.attribute(node, "value", 0), x)
    filled = new.op("Cast", new.op("Size", x), to=TensorProto.BOOL)
    result = new.redirect(node)
    new.op("Where", filled, node.output[0], new.op("Reshape", value, int64(new, [1])), out=result)


FAULT = KnownFault(
    sentence="A Pad of an empty tensor leaves its result unwritten.",
    effect="wrong",
    owner=InRuntime("DmlOperator.cpp", "DmlOperator::SetDmlOperatorDesc", inferred=True),
    operators=("Pad",),
    matches=_matches,
    watches=_watches,
    rewrite=Rewrite("gave the padding's value where the input is empty", _build),
    keeps_pattern=True,
    sample=Sample(
        """(float[0, 4] x) => (float[3, 4] y) <int64[4] pads = {1, 0, 2, 0}, float value = {1.5}> {
        y = Pad(x, pads, value) }""",
        values={"x": np.zeros((0, 4))},
    ),
)
