from onnx import NodeProto

from ..fault import KnownFault, Sample
from ..rewrites.ranks import PRODUCTS, WITH_ONE_BATCH_AXIS, matrices_of
from ..scope import Scope


def _matches(node: NodeProto, scope: Scope) -> bool:
    high = any(scope.rank(name) > 4 for name in matrices_of(node))
    return high and not any(map(scope.is_empty, matrices_of(node)))


FAULT = KnownFault(
    id="matmul-rank-5",
    sentence="A matrix product raises if an input has five or more axes.",
    effect="error",
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=(*PRODUCTS,),
    matches=_matches,
    rewrite=WITH_ONE_BATCH_AXIS,
    sample=Sample("""(float[2, 3, 2, 4, 4] a, float[3, 1, 4, 2] b) => (float[2, 3, 2, 4, 2] y) {
        y = MatMul(a, b) }"""),
    report="https://github.com/microsoft/onnxruntime/issues/21583",
)
