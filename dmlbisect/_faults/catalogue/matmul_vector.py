from onnx import NodeProto

from ..fault import KnownFault, Perhaps, Sample
from ..neighbours import is_fused_product
from ..rewrites.ranks import PRODUCTS, WITH_A_COLUMN, matrices_of
from ..scope import Scope


def _matches(node: NodeProto, scope: Scope) -> object:
    if len(sizes := scope.sizes(matrices_of(node)[1])) != 1 or sizes[0] in (0, 1):
        return False
    if is_fused_product(node, scope):
        return Perhaps("the session does not fuse it with its neighbour")
    return bool(sizes[0]) or Perhaps("the vector has more than one element")


FAULT = KnownFault(
    id="matmul-vector",
    sentence="A matrix product whose second input is 1-D is wrong.",
    effect="wrong",
    operators=tuple(op for op in PRODUCTS if op != "FusedMatMul"),
    matches=_matches,
    rewrite=WITH_A_COLUMN,
    sample=Sample("(float[6, 5] x, float[5] v) => (float[6] y) { y = MatMul(x, v) }"),
    measured_on=(("1.12.1", "1.16.3"), ("1.15.4", "1.24.4")),
)
