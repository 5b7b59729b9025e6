from ..._model.types import FLOATS
from ..fault import InRuntime, KnownFault, Sample
from ..neighbours import only_reader
from ..nodes import NodeProto, ObservedScope
from ..rewrites import barriers


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    reader = only_reader(node.output[0], scope)
    if not reader or reader.op_type != "Relu":
        return False
    return scope.element_type(node.input[0]) not in (0, *FLOATS)


FAULT = KnownFault(
    sentence="An Add of int32 numbers crashes if a Relu follows it. With int8, it raises.",
    effect="crash",
    owner=InRuntime("OperatorUtility.cpp", "TryGetFusedOp"),
    operators=("Add",),
    matches=_matches,
    rewrite=barriers.after(),
    sample=Sample(
        "(int32[4] a, int32[4] b) => (int32[4] y) { s = Add(a, b)  y = Relu(s) }", opset=14
    ),
)
