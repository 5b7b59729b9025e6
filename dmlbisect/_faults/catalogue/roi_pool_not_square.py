import numpy as np

from ..._model.edit import drop_attribute, set_attribute
from ..conditions import FINITE, NO_OVERFLOW, NOT_EMPTY
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, Scope, TensorProto, graph, require
from ..rewrites.parts import int64, joined, sizes_of

_COLUMNS, _ROWS = 1, 2  # where a box has its first of each


def _bins(new: Builder, corners: str, side: int, count: int) -> tuple[str, str]:
    """Add the nodes that give each bin's first and last pixel along one side, as the CPU does."""
    first, last = (new.op("Gather", corners, int64(new, [[n]]), axis=1) for n in (side, side + 2))
    one, places = new.constant(1), np.arange(count).reshape((-1, 1) if side == _ROWS else -1)
    size = new.op("Max", new.op("Add", new.op("Sub", last, first), one), one)
    step = new.op("Div", size, new.constant(count))
    start = new.op("Floor", new.op("Mul", new.constant(places), step))
    end = new.op("Ceil", new.op("Mul", new.constant(places + 1), step))
    return new.op("Add", first, start), new.op("Add", first, new.op("Sub", end, one))


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(scope.opset >= 9 and scope.element_type(boxes := node.input[1]) == TensorProto.FLOAT)
    high, wide = graph.attribute(node, "pooled_shape")
    scaled = new.op("Mul", boxes, new.constant(graph.attribute(node, "spatial_scale", 1)))
    rounded = new.op("Floor", new.op("Add", new.op("Abs", scaled), new.constant(0.5)))
    corners = new.op("Mul", new.op("Sign", scaled), rounded)
    left, right = _bins(new, corners, _COLUMNS, wide)
    top, bottom = _bins(new, corners, _ROWS, high)
    image, grid = new.op("Gather", boxes, int64(new, [[0]]), axis=1), int64(new, [1, high, wide])
    columns = (
        scope.with_axes(new, "Unsqueeze", new.op("Expand", each, grid), [3])
        for each in (image, left, top, right, bottom)
    )
    node.input[1] = new.op("Flatten", new.op("Concat", *columns, axis=3), axis=3)
    set_attribute(node, "pooled_shape", [1, 1])
    drop_attribute(node, "spatial_scale")
    result = new.redirect(node)
    shape = joined(new, int64(new, [-1, high, wide]), sizes_of(new, node.input[0], [1]))
    new.op("Transpose", new.op("Reshape", node.output[0], shape), out=result, perm=[0, 3, 1, 2])


FAULT = KnownFault(
    sentence="MaxRoiPool raises if its pooled_shape is not square.",
    effect="error",
    owner=InRuntime("DmlOperatorRoiPooling.cpp", "DmlOperatorRegionOfInterestPooling"),
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("MaxRoiPool",),
    matches=lambda node, scope: len({*graph.attribute(node, "pooled_shape")}) > 1,
    rewrite=Rewrite(
        "pooled each bin as a box of its own", _build, (FINITE, NO_OVERFLOW, NOT_EMPTY)
    ),
    sample=Sample("""(float[1, 2, 9, 9] x) => (float[1, 2, 2, 4] y)
        <float[1, 5] box = {0, 1, 0, 8, 7}> { y = MaxRoiPool <pooled_shape = [2, 4]> (x, box) }"""),
    second_opinion="NumPy",
)
