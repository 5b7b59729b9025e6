import numpy as np
from onnx import NodeProto

from ..._model import graph
from ..._model.edit import Builder
from ..fault import KnownFault, Sample
from ..rule import Rewrite
from ..scope import Scope, require


def _other_axes(node: NodeProto, scope: Scope) -> list[int]:
    rank = scope.rank(node.input[0])
    return [axis for axis in range(rank) if axis != graph.attribute(node, "axis", 0) % rank]


def _matches(node: NodeProto, scope: Scope) -> bool:
    data, indices = map(scope.shape, node.input)
    pairs = ((data[axis], indices[axis]) for axis in _other_axes(node, scope))
    return any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(others := _other_axes(node, scope))
    starts, axes = new.constant([0] * len(others), np.int64), new.constant(others, np.int64)
    ends = new.op("Gather", new.op("Shape", node.input[1]), axes)
    node.input[0] = new.op("Slice", node.input[0], starts, ends, axes)
    new.add(node)


FAULT = KnownFault(
    id="gather-elements-smaller",
    sentence="GatherElements raises if its indices are smaller than its data along another axis.",
    effect="error",
    operators=("GatherElements",),
    matches=_matches,
    rewrite=Rewrite("cropped the data to the size of the indices", _build),
    sample=Sample(
        """(float[3, 4] x, int64[2, 2] i) => (float[2, 2] y) {
        y = GatherElements <axis = 1> (x, i) }""",
        values={"i": [[3, 0], [1, 2]]},
    ),
)
