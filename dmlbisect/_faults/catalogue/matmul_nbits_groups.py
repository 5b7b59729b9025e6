from ..conditions import FINITE, NO_OVERFLOW, NOT_EMPTY
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..plain.few_bits import GROUPS, few_bits, is_in_blocks
from ..rewrites.parts import input_at

FAULT = KnownFault(
    sentence="MatMulNBits raises if g_idx says which block each row of weights belongs to.",
    effect="error",
    owner=InRuntime("DmlOperatorMatMulNBits.cpp", "QueryMatMulNBits"),
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("MatMulNBits",),
    matches=lambda node, scope: input_at(node, GROUPS) and is_in_blocks(node),
    rewrite=Rewrite(
        "wrote the product in plain operators", few_bits, (FINITE, NO_OVERFLOW, NOT_EMPTY)
    ),
    sample=Sample(
        """(float[3, 32] x, uint8[2, 2, 8] w, float[4] s, int32[32] groups) => (float[3, 2] y) {
        y = com.microsoft.MatMulNBits <K = 32, N = 2, bits = 4, block_size = 16>
            (x, w, s, , groups) }""",
        values={"groups": [0, 1] * 16},
    ),
    second_opinion="NumPy",
    first_runtime="1.18.0",
)
