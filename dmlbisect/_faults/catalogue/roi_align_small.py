from onnx import NodeProto

from ..._model import graph
from ..._model.edit import Builder
from ..fault import KnownFault, Perhaps, Sample
from ..neighbours import maker_of
from ..rewrites.parts import typed, whole
from ..rule import Rewrite
from ..scope import Scope


def _matches(node: NodeProto, scope: Scope) -> object:
    mode = graph.attribute(node, "coordinate_transformation_mode")
    if mode != b"output_half_pixel" or maker_of(node.input[1], scope, "Max"):
        return False
    if (boxes := scope.constant(node.input[1])) is None:
        return Perhaps("a box is that small")
    sides = (boxes[:, 2:] - boxes[:, :2]) * graph.attribute(node, "spatial_scale", 1)
    return bool((sides < 1).any())


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Rounding must not make a box any wider, which could add a sample to each of its bins."""
    boxes, pixel = node.input[1], (1 - 1e-5) / graph.attribute(node, "spatial_scale", 1)
    corners = new.op("Gather", boxes, whole(new, [0, 1, 0, 1]), axis=1)
    least = new.op("Add", corners, typed(new, scope, [0, 0, pixel, pixel], boxes))
    node.input[1] = new.op("Max", boxes, least)
    new.add(node)


FAULT = KnownFault(
    id="roi-align-small-box",
    sentence="With output_half_pixel, RoiAlign does not widen a box of under one pixel.",
    effect="wrong",
    operators=("RoiAlign",),
    matches=_matches,
    rewrite=Rewrite("widened each box to one pixel", _build),
    sample=Sample(
        """(float[1, 2, 9, 9] x) => (float[1, 2, 2, 2] y)
        <float[1, 4] box = {1, 2, 1.2, 7}, int64[1] image = {0}> {
        y = RoiAlign <output_height = 2, output_width = 2, sampling_ratio = 2,
            coordinate_transformation_mode = "output_half_pixel"> (x, box, image) }""",
        opset=16,
    ),
    first_runtime="1.15.0",
)
