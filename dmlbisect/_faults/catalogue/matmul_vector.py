from ..fault import Effect, InRuntime, KnownFault, Perhaps, Sample
from ..kernels import is_registered
from ..neighbours import is_fused_product, source_of
from ..nodes import NodeProto, ObservedScope
from ..rewrites.ranks import PRODUCTS, WITH_A_COLUMN, matrices_of


def _raises(node: NodeProto, scope: ObservedScope) -> bool:
    """Tell whether a fused graph computes the vector too, and so notices the false size."""
    first, vector = (source_of(name, scope) for name in matrices_of(node))
    if first == vector or not scope.from_data(vector) or not (maker := scope.maker(vector)):
        return False
    fixed = all(map(scope.is_fixed, (first, vector, *filter(None, maker.input))))
    return fixed and is_registered(maker, scope)


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    if len(sizes := scope.sizes(matrices_of(node)[1])) != 1 or sizes[0] in (0, 1):
        return False
    effect: Effect | None = "error" if _raises(node, scope) else None
    if is_fused_product(node, scope):
        return Perhaps("the session does not fuse it with its neighbour", effect)
    return Perhaps("" if sizes[0] else "the vector has more than one element", effect)


FAULT = KnownFault(
    sentence="A matrix product whose second input is 1-D is wrong. With fixed shapes it raises "
    "instead, if DirectML computes that vector too.",
    effect="wrong",
    owner=InRuntime("DmlOperatorMatMul.cpp", "DmlOperatorMatMul"),
    operators=tuple(op for op in PRODUCTS if op != "FusedMatMul"),
    matches=_matches,
    rewrite=WITH_A_COLUMN,
    sample=Sample("(float[6, 5] x, float[5] v) => (float[6] y) { y = MatMul(x, v) }"),
    measured_on=(("1.12.1", "1.16.3"), ("1.15.4", "1.24.4")),
)
