from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, require
from ..rewrites.einsum import broadcast_operands, terms_of


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    terms = zip(terms_of(node), node.input, strict=False)
    a, b = (dict(zip(term, scope.sizes(name, 0), strict=False)) for term, name in terms)
    return any(a[c] and b[c] and a[c] != b[c] for c in a.keys() & b.keys())


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(all(len({*term}) == len(term) > 0 for term in terms_of(node)[:2]))
    node.input[:] = broadcast_operands(node, new)
    new.add_marked(node)


FAULT = KnownFault(
    sentence="An Einsum raises if an axis has size 1 in one operand, and is longer in the other.",
    effect="error",
    owner=InRuntime("helper/OperatorHelper.cpp", "EinSumHelper::ExtractLabelSizesFromTensors"),
    error="MLOperatorAuthorImpl.cpp(2818) ... 80070057",
    operators=("Einsum",),
    matches=_matches,
    watches=lambda node, scope: [name for name in node.input if not scope.is_fixed(name)],
    rewrite=Rewrite("expanded each operand to the other's sizes", _build),
    keeps_pattern=True,
    sample=Sample("""(float[1, 3, 4] a, float[2, 4, 5] b) => (float[2, 3, 5] y) {
        y = Einsum <equation = "bij,bjk->bik"> (a, b) }"""),
)
