from ..fault import InRuntime, KnownFault, Sample
from ..rewrites.widening import HALF, IN_FP32

FAULT = KnownFault(
    sentence="QLinearMatMul raises if its scales are fp16.",
    effect="error",
    owner=InRuntime("OperatorRegistration.cpp", "operatorRegistrationInformationTable"),
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("QLinearMatMul",),
    matches=lambda node, scope: scope.element_type(node.input[1]) == HALF,
    rewrite=IN_FP32,
    sample=Sample(
        """(uint8[2, 4] a, uint8[4, 3] b, float16[1] s) => (uint8[2, 3] y) <uint8[1] z = {20}> {
        y = QLinearMatMul(a, s, z, b, s, z, s, z) }""",
        opset=21,
        values={"s": [0.02]},
    ),
    first_runtime="1.21.0",
)
