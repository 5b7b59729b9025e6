from ..fault import InRuntime, KnownFault, Sample
from ..nodes import NodeProto, ObservedScope, TensorProto
from ..rewrites.widening import INTEGERS_IN_FP64


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    exponent = scope.constant(node.input[1])
    lone = exponent is not None and exponent.size == 1
    return lone and scope.element_type(node.input[0]) == TensorProto.INT32


FAULT = KnownFault(
    sentence="Pow of int32 numbers raises if its exponent is one constant.",
    effect="error",
    owner=InRuntime("DmlOperatorElementWise.cpp", "DmlOperatorElementwisePow"),
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("Pow",),
    matches=_matches,
    rewrite=INTEGERS_IN_FP64,
    sample=Sample("(int32[6] x) => (int32[6] y) <int32 two = {2}> { y = Pow(x, two) }"),
    first_runtime="1.17.0",
)
