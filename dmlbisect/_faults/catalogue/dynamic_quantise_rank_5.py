from ..conditions import NOT_EMPTY
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, Scope
from ..rewrites.parts import reshaped


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    x = node.input[0]
    node.input[0] = new.op("Flatten", x, axis=0)
    result = new.redirect(node)
    reshaped(new, scope, node.output[0], new.op("Shape", x), result)


FAULT = KnownFault(
    sentence="DynamicQuantizeLinear raises if its input has five or more axes.",
    effect="error",
    owner=InRuntime("DmlOperatorDynamicQuantizeLinear.cpp", "DmlOperatorDynamicQuantizeLinear"),
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("DynamicQuantizeLinear",),
    matches=lambda node, scope: scope.rank(node.input[0]) > 4,
    rewrite=Rewrite("quantised the input as one row", _build, (NOT_EMPTY,)),
    sample=Sample("""(float[2, 2, 2, 2, 2] x) => (uint8[2, 2, 2, 2, 2] y) {
        y, scale, zero = DynamicQuantizeLinear(x) }"""),
)
