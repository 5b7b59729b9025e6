from ..fault import KnownFault, Sample
from ..rewrites.ranks import PRODUCTS, WITH_A_COLUMN, matrices_of

FAULT = KnownFault(
    id="matmul-vector",
    sentence="A matrix product whose second input is 1-D is wrong.",
    effect="wrong",
    operators=(*PRODUCTS,),
    matches=lambda node, scope: scope.rank(matrices_of(node)[1]) == 1,
    rewrite=WITH_A_COLUMN,
    sample=Sample("(float[6, 5] x, float[5] v) => (float[6] y) { y = MatMul(x, v) }"),
    measured_on=(("1.12.1", "1.16.3"), ("1.15.4", "1.24.4")),
)
