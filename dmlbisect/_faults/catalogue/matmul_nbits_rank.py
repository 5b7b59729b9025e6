from ..conditions import NOT_EMPTY
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, Scope, graph
from ..plain.few_bits import is_in_blocks
from ..rewrites.parts import int64, joined, sliced


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    x, columns = node.input[0], int64(new, [graph.attribute(node, "N")])
    node.input[0] = new.op("Reshape", x, int64(new, [-1, graph.attribute(node, "K")]))
    shape = joined(new, sliced(new, scope, new.op("Shape", x), ([0], [-1]), [0]), columns)
    result = new.redirect(node)
    new.op("Reshape", node.output[0], shape, out=result)


FAULT = KnownFault(
    sentence="MatMulNBits raises if its input has one axis, or more than four.",
    effect="error",
    owner=InRuntime("DmlOperatorMatMulNBits.cpp", "DmlOperatorMatMulNBits"),
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("MatMulNBits",),
    # Past another such node, the rank of a language model's values can't be inferred.
    matches=lambda node, scope: (
        is_in_blocks(node) and len(scope.sizes(node.input[0], 2)) not in (2, 3, 4)
    ),
    rewrite=Rewrite("gave the product an input of two axes", _build, (NOT_EMPTY,)),
    sample=Sample("""(float[32] x, uint8[2, 1, 16] w, float[2] s) => (float[2] y) {
        y = com.microsoft.MatMulNBits <K = 32, N = 2, bits = 4, block_size = 32> (x, w, s) }"""),
    second_opinion="NumPy",
    first_runtime="1.18.0",
)
