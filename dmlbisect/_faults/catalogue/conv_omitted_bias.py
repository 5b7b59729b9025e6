from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, Scope
from ..rewrites.parts import set_input


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    set_input(node, 0, node.input[0])  # That drops the empty names at the end.
    new.add(node)


FAULT = KnownFault(
    sentence="A convolution raises if its bias is left out by an empty name.",
    effect="error",
    owner=InRuntime("DmlOperatorConvolution.cpp", "DmlOperatorConvolution"),
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("Conv", "ConvTranspose"),
    matches=lambda node, scope: node.input[2:] == [""],
    rewrite=Rewrite("dropped the empty name", _build),
    sample=Sample("""(float[1, 2, 4, 4] x, float[3, 2, 3, 3] w) => (float[1, 3, 2, 2] y) {
        y = Conv(x, w, "") }"""),
)
