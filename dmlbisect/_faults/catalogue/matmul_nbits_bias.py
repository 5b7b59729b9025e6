from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, Scope, require
from ..plain.few_bits import is_in_blocks
from ..rewrites.parts import input_at, set_input


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    bias = input_at(node, 5)
    require(bias)
    set_input(node, 5, "")
    result = new.redirect(node)
    new.op("Sub", node.output[0], new.op("Neg", bias), out=result)  # An Add would be fused again.


FAULT = KnownFault(
    sentence="MatMulNBits raises if it has a bias.",
    effect="error",
    owner=InRuntime("DmlOperatorMatMulNBits.cpp", "QueryMatMulNBits"),
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("MatMulNBits",),
    matches=lambda node, scope: input_at(node, 5) and is_in_blocks(node),
    rewrite=Rewrite("added the bias in a node of its own", _build),
    sample=Sample("""(float[3, 32] x, uint8[2, 1, 16] w, float[2] s, float[2] b)
        => (float[3, 2] y) {
        y = com.microsoft.MatMulNBits <K = 32, N = 2, bits = 4, block_size = 32>
            (x, w, s, , , b) }"""),
    second_opinion="NumPy",
)
