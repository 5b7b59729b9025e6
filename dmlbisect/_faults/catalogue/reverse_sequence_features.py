from ..conditions import NOT_EMPTY
from ..fault import InRuntime, KnownFault, Perhaps, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, graph, require
from ..rewrites.parts import int64, reshaped, sizes_of


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    features = scope.sizes(node.input[0])[2:]
    if any(size is not None and size > 1 for size in features):
        return True
    return None in features and Perhaps("a step has more than one number")


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    x, lengths, rank = *node.input, scope.rank(node.input[0])
    require(rank > 2)
    order = [1, 0, *range(2, rank)] if graph.attribute(node, "time_axis") else [*range(rank)]
    x = new.op("Transpose", x, perm=order)
    column = scope.with_axes(new, "Unsqueeze", lengths, range(1, rank - 1))
    every = new.op("Expand", column, sizes_of(new, x, range(1, rank)))
    flat = new.op("Flatten", x, axis=1), new.op("Reshape", every, int64(new, [-1]))
    turned = new.op("ReverseSequence", *flat, batch_axis=1, time_axis=0)
    y = reshaped(new, scope, turned, new.op("Shape", x))
    new.op("Transpose", y, out=node.output[0], perm=order)


FAULT = KnownFault(
    sentence="ReverseSequence is wrong, or removes the device, if a step has more than one number.",
    effect="wrong",
    owner=InRuntime("DmlOperatorReverseSequence.cpp", "DmlOperatorReverseSequence"),
    operators=("ReverseSequence",),
    matches=_matches,
    rewrite=Rewrite("folded the numbers of a step into the batch", _build, (NOT_EMPTY,)),
    sample=Sample(
        """(float[3, 2, 4] x, int64[2] lengths) => (float[3, 2, 4] y) {
        y = ReverseSequence <batch_axis = 1, time_axis = 0> (x, lengths) }""",
        values={"lengths": [3, 2]},
    ),
)
