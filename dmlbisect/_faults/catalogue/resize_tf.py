from onnx import NodeProto

from ..._model import graph
from ..fault import KnownFault, Sample
from ..rewrites.resampling import WRITTEN_OUT, coordinate_mode, runs_on_directml
from ..scope import Scope


def _matches(node: NodeProto, scope: Scope) -> bool:
    if coordinate_mode(node) != b"tf_half_pixel_for_nn" or not runs_on_directml(node):
        return False
    rounds_up = b"ceil" in graph.attribute(node, "nearest_mode", b"")
    return rounds_up or graph.attribute(node, "mode") == b"linear"


FAULT = KnownFault(
    id="resize-tf-half-pixel",
    sentence="A Resize with tf_half_pixel_for_nn also shifts the axes that keep their size, and so "
    "mixes channels.",
    effect="wrong",
    operators=("Resize",),
    matches=_matches,
    rewrite=WRITTEN_OUT,
    sample=Sample(
        """(float[1, 3, 4, 4] x) => (float[1, 3, 8, 8] y)
        <float[0] none = {}, float[4] scales = {1, 1, 2, 2}> {
        y = Resize <mode = "linear", coordinate_transformation_mode = "tf_half_pixel_for_nn">
            (x, none, scales) }""",
        opset=11,
    ),
    second_opinion="TensorFlow's definition of that mode, which covers only height and width",
)
