from ..fault import KnownFault, Perhaps, Sample
from ..neighbours import only_reader
from ..nodes import NodeProto, ObservedScope
from ..rewrites.ranks import PRODUCTS, WITH_ONE_BATCH_AXIS, matrices_of


def _becomes_a_gemm(node: NodeProto, scope: ObservedScope) -> bool:
    """Tell whether this is a linear layer of fixed shape, which newer runtimes flatten."""
    add, weights = only_reader(node.output[0], scope), scope.sizes(node.input[1], 0)
    if not (node.op_type == "MatMul" and add and add.op_type == "Add" and len(weights) == 2):
        return False
    biased = any(scope.sizes(name, 0) == weights[1:] for name in add.input)
    return biased and scope.is_fixed(node.input[0])


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    high = any(scope.rank(name) > 4 for name in matrices_of(node))
    if not high or any(map(scope.is_empty, matrices_of(node))):
        return False
    if _becomes_a_gemm(node, scope):
        return Perhaps(
            "the session does not fuse it with its bias, as none does before onnxruntime 1.21"
        )
    return True


FAULT = KnownFault(
    sentence="A matrix product raises if an input has five or more axes.",
    effect="error",
    owner="directml",
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=(*PRODUCTS,),
    matches=_matches,
    rewrite=WITH_ONE_BATCH_AXIS,
    sample=Sample("""(float[2, 3, 2, 4, 4] a, float[3, 1, 4, 2] b) => (float[2, 3, 2, 4, 2] y) {
        y = MatMul(a, b) }"""),
    report="https://github.com/microsoft/onnxruntime/issues/21583",
)
