from ..conditions import NO_OVERFLOW, NOT_EMPTY
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, require
from ..rewrites.einsum import broadcast_operands, terms_of
from ..rewrites.parts import int64, joined, reshaped, sizes_of


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    a, b, result = terms_of(node)
    summed = {*a, *b} - {*result}
    plain = len(summed) == 1 and len({*a, *b}) <= 5 and {*a} != {*b}
    return bool(summed and result and not plain) and not all(map(scope.is_fixed, node.input))


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    a, b, result = terms_of(node)
    require(len({*a}) == len(a) and len({*b}) == len(b) and {*a} ^ {*b} <= {*result})
    batch, summed = ([c for c in a if c in b and (c in result) == kept] for kept in (True, False))
    rows, columns = [c for c in a if c not in b], [c for c in b if c not in a]
    operands = broadcast_operands(node, new)

    def sizes(slot: int, letters: list[str]) -> str:
        return sizes_of(new, operands[slot], [(a, b)[slot].index(c) for c in letters])

    def matrices(slot: int, *groups: list[str]) -> str:
        order = [(a, b)[slot].index(c) for group in groups for c in group]
        counts = (new.op("ReduceProd", sizes(slot, g)) if g else int64(new, [1]) for g in groups)
        moved = new.op("Transpose", operands[slot], perm=order)
        return reshaped(new, scope, moved, joined(new, *counts))

    y = new.op("MatMul", matrices(0, batch, rows, summed), matrices(1, batch, summed, columns))
    parts = [sizes(slot, group) for slot, group in enumerate((batch + rows, columns)) if group]
    order = [(batch + rows + columns).index(c) for c in result]
    require(order)
    new.op(
        "Transpose", reshaped(new, scope, y, joined(new, *parts)), out=node.output[0], perm=order
    )


FAULT = KnownFault(
    sentence="With free shapes, an Einsum crashes if it is a dot product of rows, sums over "
    "several axes, or has six or more.",
    effect="crash",
    owner=InRuntime("DmlOperatorEinSum.cpp", "DmlOperatorEinSum", inferred=True),
    operators=("Einsum",),
    matches=_matches,
    report="https://github.com/microsoft/onnxruntime/issues/26842",
    rewrite=Rewrite("wrote the Einsum as a MatMul", _build, (NO_OVERFLOW, NOT_EMPTY)),
    sample=Sample("""(float[N, 4] a, float[N, 4] b) => (float[N] y) {
        y = Einsum <equation = "ij,ij->i"> (a, b) }"""),
    first_runtime="1.19.0",
    last_good="1.10.1",
)
