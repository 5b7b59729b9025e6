from ..._model.edit import drop_attribute
from ..conditions import FINITE, NO_OVERFLOW, NOT_EMPTY
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, Scope, graph, require
from ..plain.few_bits import GROUPS, ZERO_POINTS, has_real_zero_points, is_in_blocks
from ..rewrites.parts import cast_like, in_fp32, input_at, int64, reduced, set_input


def _matches(node: NodeProto, scope: Scope) -> bool:
    return has_real_zero_points(node, scope) and is_in_blocks(node) and not input_at(node, GROUPS)


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Keep the node with its usual zero point, and add what each block's own one changes."""
    require(_matches(node, scope))
    x, scales, points = node.input[0], *node.input[2 : ZERO_POINTS + 1]
    inner, columns, size = (graph.attribute(node, name) for name in ("K", "N", "block_size"))
    usual = new.constant(2 ** (graph.attribute(node, "bits", 4) - 1))
    scales, points = (
        new.op("Reshape", in_fp32(new, name), int64(new, [columns, -1]))
        for name in (scales, points)
    )
    shifts = new.op("Transpose", new.op("Mul", scales, new.op("Sub", usual, points)))
    blocks = new.op("Reshape", in_fp32(new, x), int64(new, [-1, inner // size, size]))
    change = new.op("MatMul", reduced(new, scope, "ReduceSum", blocks, [2], keep=0), shifts)
    set_input(node, ZERO_POINTS, "")
    drop_attribute(node, "accuracy_level")  # With such zero points, the CPU has ignored it.
    result = new.redirect(node)
    change = new.op("Reshape", change, new.op("Shape", node.output[0]))
    cast_like(new, scope, new.op("Add", in_fp32(new, node.output[0]), change), x, result)


FAULT = KnownFault(
    sentence="MatMulNBits reads zero points that are floats as if they were packed integers.",
    effect="wrong",
    owner=InRuntime("DmlOperatorMatMulNBits.cpp", "DmlOperatorMatMulNBits"),
    operators=("MatMulNBits",),
    matches=_matches,
    rewrite=Rewrite(
        "added the effect of the zero points in a small product of its own",
        _build,
        (FINITE, NO_OVERFLOW, NOT_EMPTY),
    ),
    sample=Sample("""(float[3, 32] x, uint8[2, 1, 16] w, float[2] s, float[2] z)
        => (float[3, 2] y) {
        y = com.microsoft.MatMulNBits <K = 32, N = 2, bits = 4, block_size = 32> (x, w, s, z) }"""),
    second_opinion="NumPy",
    first_runtime="1.18.0",
)
