from ..conditions import NOT_EMPTY
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, TensorProto, require
from ..rewrites.parts import cast_like, input_at, int64, joined, sizes_of


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    points = input_at(node, 3 if node.op_type == "MatMulInteger" else 5)
    return bool(points) and any((size or 0) > 1 for size in scope.sizes(points, 0)[:-1])


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Take the zero points off afterwards: each counts as often as its row of `a` adds up to."""
    require(node.op_type == "MatMulInteger" and input_at(node, 3))
    a, b, a_zero, b_zero = node.input
    require(scope.rank(a) > 1 and scope.rank(b) > 1)
    column = joined(new, sizes_of(new, a, [-1]), int64(new, [1]))
    ones = new.op("Expand", cast_like(new, scope, int64(new, 1), b), column)
    sums, product = (new.op("MatMulInteger", a, each, a_zero) for each in (ones, b))
    excess = new.op("Mul", sums, new.op("Cast", b_zero, to=TensorProto.INT32))
    new.op("Sub", product, excess, out=node.output[0])


FAULT = KnownFault(
    sentence="An 8-bit matrix product raises if each matrix of a batch has zero points of its own.",
    effect="error",
    owner=InRuntime("DmlOperatorMatMulInteger.cpp", "DmlOperatorMatMulInteger", inferred=True),
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("MatMulInteger", "QLinearMatMul"),
    matches=_matches,
    rewrite=Rewrite("took the zero points off after the product", _build, (NOT_EMPTY,)),
    sample=Sample("""(uint8[2, 3, 4] a, uint8[2, 4, 5] b, uint8[2, 1, 5] points)
        => (int32[2, 3, 5] y) <uint8 zero = {3}> { y = MatMulInteger(a, b, zero, points) }"""),
)
