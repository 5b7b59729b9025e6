from ..fault import KnownFault, Sample
from ..rewrites.ranks import PRODUCTS, WITH_ONE_BATCH_AXIS, matrices_of

FAULT = KnownFault(
    id="matmul-rank-5",
    sentence="A matrix product raises if an input has five or more axes.",
    effect="error",
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=(*PRODUCTS,),
    matches=lambda node, scope: any(scope.rank(name) > 4 for name in matrices_of(node)),
    rewrite=WITH_ONE_BATCH_AXIS,
    sample=Sample("""(float[2, 3, 2, 4, 4] a, float[3, 1, 4, 2] b) => (float[2, 3, 2, 4, 2] y) {
        y = MatMul(a, b) }"""),
    report="https://github.com/microsoft/onnxruntime/issues/21583",
)
