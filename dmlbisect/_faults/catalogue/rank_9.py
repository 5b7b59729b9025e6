import math

from ..conditions import NOT_EMPTY
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..kernels import has_kernel
from ..nodes import Builder, NodeProto, ObservedScope, Scope, graph, require
from ..rewrites.parts import int64

_MOST_AXES = 8


def _shuffle(node: NodeProto, scope: Scope) -> tuple[NodeProto, NodeProto] | None:
    """Return the Reshape and the Transpose before a Reshape, as a model cuts out its patches."""
    moved = scope.maker(node.input[0]) if node.op_type == "Reshape" else None
    first = scope.maker(moved.input[0]) if moved and moved.op_type == "Transpose" else None
    return (first, moved) if moved and first and first.op_type == "Reshape" else None


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    """Match a node that reads so many axes. Of a shuffle, only the last node matches."""
    if not any(len(scope.sizes(name, 0)) > _MOST_AXES for name in node.input[:2] if name):
        return False
    if node.op_type == "Transpose":
        readers = scope.readers(node.output[0])
        return not readers or not all(_shuffle(each, scope) for each in readers)
    return has_kernel(node, scope) and node.op_type not in ("Shape", "Size", "ScatterND")


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Move one axis at a time, in a tensor of four."""
    shuffle = _shuffle(node, scope)
    require(shuffle, "it is no Transpose between two Reshapes")
    assert shuffle
    first, moved = shuffle
    sizes, shape = scope.sizes(first.output[0]), scope.constant(node.input[1])
    require(sizes.count(None) < 2 and 0 not in sizes, "over one of its sizes is free")
    require(shape is not None and shape.all(), "its last shape is not constant")
    x, order = first.input[0], [*range(len(sizes))]
    for place, axis in enumerate(graph.attribute(moved, "perm", order[::-1])):
        if (at := order.index(axis)) != place:
            groups = order[:place], order[place:at], [axis], order[at + 1 :]
            counts = [max(math.prod(sizes[a] or -1 for a in group), -1) for group in groups]
            x = new.op("Transpose", new.op("Reshape", x, int64(new, counts)), perm=[0, 2, 1, 3])
            order.insert(place, order.pop(at))
    node.input[0] = x
    new.add(node)


FAULT = KnownFault(
    sentence="A node raises on a tensor of nine or more axes.",
    effect="error",
    owner=InRuntime("src/TensorDesc.cpp", "TensorDesc::TensorDesc"),
    error="80070057",
    operators=(),
    matches=_matches,
    rewrite=Rewrite("moved the axes one at a time, in a tensor of four", _build, (NOT_EMPTY,)),
    sample=Sample("""(float[N, 192] x) => (float[M, 16] y)
        <int64[9] parts = {-1, 2, 3, 1, 2, 2, 2, 2, 2}, int64[2] rows = {-1, 16}> {
        r = Reshape(x, parts)  t = Transpose <perm = [0, 3, 6, 4, 7, 2, 1, 5, 8]> (r)
        y = Reshape(t, rows) }"""),
)
