from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, Scope, require


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(scope.known_shape(node.input[0]) == ())
    new.op("Identity", node.input[0], out=node.output[0])


FAULT = KnownFault(
    sentence="A Transpose of a scalar raises.",
    effect="error",
    owner=InRuntime("DmlOperatorTranspose.cpp", "DmlOperatorTranspose"),
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("Transpose",),
    matches=lambda node, scope: not scope.sizes(node.input[0], 1),
    rewrite=Rewrite("dropped the Transpose", _build),
    sample=Sample(
        "(float[4] x) => (float y) { s = ReduceMax <keepdims = 0> (x)  y = Transpose(s) }"
    ),
)
