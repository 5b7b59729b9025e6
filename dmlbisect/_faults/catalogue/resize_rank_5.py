from ..fault import KnownFault, Perhaps, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, graph, require
from ..rewrites.parts import int64, joined, reshaped, sizes_of
from ..rewrites.resampling import WRITTEN_OUT, inputs_of, keeps_axes, runs_on_directml


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    if not runs_on_directml(node) or scope.rank(node.input[0]) != 5:
        return False
    old, new = scope.sizes(node.input[0]), scope.sizes(node.output[0], 5)
    if 1 in old[:2] or (1, 1) in zip(old, new, strict=True):
        return False
    return None not in old[:2] or Perhaps("neither the batch nor the channels are 1")


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    x, _, _, sizes = inputs_of(node)
    require(scope.rank(x) == 5)
    if not keeps_axes(node, scope, (0, 1)):
        new.words = WRITTEN_OUT.words
        WRITTEN_OUT.build(node, scope, new)
        return
    new.words = "folded the batch into the channels"
    outer = sizes_of(new, x, [0, 1])
    folded = joined(new, int64(new, [1]), new.op("ReduceProd", outer))
    node.input[0] = reshaped(new, scope, x, joined(new, folded, sizes_of(new, x, [2, 3, 4])))
    if sizes:  # Those of the batch and of the channels are taken from the end.
        named = [axis % 5 for axis in graph.attribute(node, "axes", range(5))]
        places = [axis - 2 if axis < 2 else at for at, axis in enumerate(named)]
        node.input[3] = new.op("Gather", joined(new, sizes, folded), int64(new, places))
    result = new.redirect(node)
    shape = joined(new, outer, sizes_of(new, node.output[0], [2, 3, 4]))
    reshaped(new, scope, node.output[0], shape, result)


FAULT = KnownFault(
    sentence="A Resize of five axes raises, unless one of them has size 1.",
    effect="error",
    owner="directml",
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("Resize", "Upsample"),
    matches=_matches,
    rewrite=Rewrite(
        "folded the batch into the channels, or wrote the Resize out",
        _build,
        WRITTEN_OUT.conditions,
    ),
    keeps_pattern=True,
    sample=Sample("""(float[2, 3, 2, 2, 2] x) => (float[2, 3, 4, 4, 4] y)
        <float[5] scales = {1, 1, 2, 2, 2}> { y = Resize(x, , scales) }"""),
)
