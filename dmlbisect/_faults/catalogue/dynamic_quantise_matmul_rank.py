from ..conditions import NOT_EMPTY
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..rewrites.products import with_integer_product

FAULT = KnownFault(
    sentence="DynamicQuantizeMatMul raises if its second input has more axes than its first.",
    effect="error",
    owner=InRuntime(
        "DmlOperatorDynamicQuantizeMatMul.cpp", "DmlOperatorDynamicQuantizeMatMul", inferred=True
    ),
    error="DmlGraphFusionHelper.cpp(365) ... 80070057",
    operators=("DynamicQuantizeMatMul",),
    matches=lambda node, scope: 2 < scope.rank(node.input[1]) > scope.rank(node.input[0]),
    rewrite=Rewrite("wrote the node out with MatMulInteger", with_integer_product, (NOT_EMPTY,)),
    sample=Sample("""(float[3, 4] x, uint8[2, 4, 5] w) => (float[2, 3, 5] y) <float s = {0.1}> {
        y = com.microsoft.DynamicQuantizeMatMul(x, w, s) }"""),
    second_opinion="NumPy",
    first_runtime="1.18.0",
)
