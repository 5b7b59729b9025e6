from ..fault import KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, require


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    if not all(map(scope.is_typed, node.input)):
        return False
    x, slope = (scope.sizes(name)[::-1] for name in node.input)
    return len(slope) > len(x) or any(a == 1 < (b or 0) for a, b in zip(x, slope, strict=False))


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(scope.opset >= 8)
    node.input[0] = new.op("Expand", node.input[0], new.op("Shape", node.input[1]))
    new.add_marked(node)


FAULT = KnownFault(
    sentence="A PRelu gives too small a result if its slope has more axes or longer ones than its "
    "input.",
    effect="wrong",
    owner="model",
    operators=("PRelu",),
    matches=_matches,
    rewrite=Rewrite("expanded the input to the slope", _build),
    keeps_pattern=True,
    sample=Sample("(float[1, 4] x, float[3, 4] slope) => (float[N, 4] y) { y = PRelu(x, slope) }"),
    second_opinion="NumPy",
)
