from ..conditions import NOT_EMPTY
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, Scope, require
from ..rewrites.parts import joined, reshaped, sizes_of


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require((leading := scope.rank(node.input[1]) - 1) > 1)
    count = new.op("ReduceProd", sizes_of(new, node.input[1], range(leading)))
    for slot in (1, 2):
        rest = range(leading, scope.rank(name := node.input[slot]))
        shape = joined(new, count, *([sizes_of(new, name, rest)] if rest else []))
        node.input[slot] = reshaped(new, scope, name, shape)
    new.add(node)


FAULT = KnownFault(
    sentence="ScatterND raises if its updates have nine or more axes.",
    effect="error",
    owner=InRuntime("DmlOperatorScatter.cpp", "DmlOperatorScatterNd"),
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("ScatterND",),
    matches=lambda node, scope: len(scope.sizes(node.input[2], 0)) > 8,
    rewrite=Rewrite("folded the axes of the indices into one", _build, (NOT_EMPTY,)),
    sample=Sample(
        """(float[3, 2, 2, 2, 2, 2] x) => (float[3, 2, 2, 2, 2, 2] y)
        <int64[1, 1, 2, 1, 1] at = {2, 0}, int64[9] shape = {1, 1, 2, 1, 2, 2, 2, 2, 2}> {
        u = ConstantOfShape(shape)  y = ScatterND(x, at, u) }"""
    ),
)
