import numpy as np

from ..conditions import FINITE, NO_OVERFLOW
from ..fault import KnownFault, Perhaps, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, graph, helper, require
from ..rewrites.parts import int64, typed


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    mode = graph.attribute(node, "coordinate_transformation_mode")
    if mode != b"output_half_pixel":
        return False
    if (boxes := scope.constant(node.input[1])) is None:
        return Perhaps("a box is that small")
    sides = (boxes[:, 2:] - boxes[:, :2]) * graph.attribute(node, "spatial_scale", 1)
    return bool((sides < 1).any())


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Widen each box to just under one pixel, since any more could add a sample to its bins."""
    usual = b"output_half_pixel" if scope.opset < 16 else b"half_pixel"
    require(graph.attribute(node, "coordinate_transformation_mode", usual) == b"output_half_pixel")
    require(kind := scope.element_type(boxes := node.input[1]))
    pixel = (1 - 1e-5) / graph.attribute(node, "spatial_scale", 1)
    step = float(np.finfo(helper.tensor_dtype_to_np_dtype(kind)).eps)
    corners = new.op("Gather", boxes, int64(new, [0, 1, 0, 1]), axis=1)
    least = new.op("Add", corners, typed(new, scope, [0, 0, pixel, pixel], boxes))
    margin = new.op("Mul", new.op("Abs", least), typed(new, scope, 2 * step, boxes))
    node.input[1] = new.op("Max", boxes, new.op("Sub", least, margin))
    new.add_marked(node)


FAULT = KnownFault(
    sentence="With output_half_pixel, RoiAlign does not widen a box of under one pixel.",
    effect="wrong",
    owner="unspecified",
    operators=("RoiAlign",),
    matches=_matches,
    rewrite=Rewrite("widened each box to one pixel", _build, (FINITE, NO_OVERFLOW)),
    keeps_pattern=True,
    sample=Sample(
        """(float[1, 2, 9, 9] x) => (float[1, 2, 2, 2] y)
        <float[1, 4] box = {1, 2, 1.2, 7}, int64[1] image = {0}> {
        y = RoiAlign <output_height = 2, output_width = 2, sampling_ratio = 2,
            coordinate_transformation_mode = "output_half_pixel"> (x, box, image) }""",
        opset=16,
    ),
    first_runtime="1.15.0",
)
