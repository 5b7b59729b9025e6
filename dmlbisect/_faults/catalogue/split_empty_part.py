import numpy as np

from ..fault import InRuntime, KnownFault, Perhaps, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, graph, require
from ..rewrites.parts import input_at, int64, sliced


def _watches(node: NodeProto, scope: ObservedScope) -> list[str]:
    return scope.from_data(input_at(node, 1))


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    given = scope.values_met(input_at(node, 1)) or [graph.attribute(node, "split", [])]
    if not any(0 in sizes and any(sizes) for sizes in given) or scope.is_empty(node.input[0]):
        return False
    raises = scope.is_fixed(node.input[0]) and any(0 in sizes[1:] for sizes in given)
    return Perhaps(effect="error") if raises else True


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Write a Slice for each part that is read. One for another part would be a dead branch."""
    used = (name for name in node.output if scope.readers(name) or scope.is_output(name))
    read = [*used] if scope.is_main else node.output
    x, axis, sizes = node.input[0], [graph.attribute(node, "axis", 0)], input_at(node, 1)
    if (known := scope.constant(sizes) if sizes else graph.attribute(node, "split")) is not None:
        for result, size, end in zip(node.output, known, np.cumsum(known), strict=True):
            if result in read:
                sliced(new, scope, x, ([end - size], [end]), axis, result)
        return
    require(sizes)
    end = int64(new, [0])
    for number, result in enumerate(node.output):
        start, end = end, new.op("Add", end, new.op("Gather", sizes, int64(new, [number])))
        if result in read:
            new.op("Slice", x, start, end, int64(new, axis), out=result)


FAULT = KnownFault(
    sentence="A Split with an empty part leaves its other parts unwritten. With fixed shapes, "
    "unless that part is the first, it raises `invalid unordered_map<K, T> key` instead.",
    effect="wrong",
    owner=InRuntime("DmlOperator.cpp", "DmlOperator::SetDmlOperatorDesc"),
    operators=("Split",),
    matches=_matches,
    watches=_watches,
    only_if="one of the sizes is 0",
    rewrite=Rewrite("wrote the Split as Slice nodes", _build),
    sample=Sample("""(float[4, N] x) => (float[4, N] y) <int64[2] sizes = {4, 0}> {
        a, b = Split(x, sizes)  y = Tanh(a) }"""),
)
