from ..._model.edit import set_attribute
from ..conditions import FINITE, NOT_EMPTY
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, Scope, graph, require
from ..rewrites.parts import input_at, int64, sliced


def _blocks(node: NodeProto) -> int:
    """Count the blocks. A node whose last block is partial runs on the CPU, and does not apply."""
    blocks, rest = divmod(graph.attribute(node, "K"), graph.attribute(node, "block_size"))
    require(graph.attribute(node, "bits") == 8 and input_at(node, 3) and not rest)
    return int(blocks)


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Add a block that repeats the first, and meets zeros. onnxruntime folds the new weights."""
    require(not input_at(node, 4))
    blocks, size, x = _blocks(node), graph.attribute(node, "block_size"), node.input[0]
    for slot in (1, 2, 3):
        shape = [graph.attribute(node, "N"), blocks, *([size] if slot == 1 else [])]
        rows = new.op("Reshape", node.input[slot], int64(new, shape))
        node.input[slot] = new.op("Gather", rows, int64(new, [*range(blocks), 0]), axis=1)
    some = sliced(new, scope, x, ([0], [size]), [axis := scope.rank(x) - 1])
    node.input[0] = new.op("Concat", x, new.op("Sub", some, some), axis=axis)
    set_attribute(node, "K", (blocks + 1) * size)
    new.add(node)


FAULT = KnownFault(
    sentence="An 8-bit MatMulNBits with zero points is wrong if it has an odd number of blocks.",
    effect="wrong",
    owner=InRuntime("DmlOperatorMatMulNBits.cpp", "DmlOperatorMatMulNBits"),
    operators=("MatMulNBits",),
    matches=lambda node, scope: _blocks(node) % 2 and graph.attribute(node, "N") > 1,
    rewrite=Rewrite("added a block that has no effect", _build, (FINITE, NOT_EMPTY)),
    sample=Sample("""(float[3, 32] x, uint8[4, 1, 32] w, float[4] s, uint8[4] z)
        => (float[3, 4] y) {
        y = com.microsoft.MatMulNBits <K = 32, N = 4, bits = 8, block_size = 32> (x, w, s, z) }"""),
    second_opinion="NumPy",
)
