from ..fault import InRuntime, KnownFault, Sample
from ..nodes import graph
from ..rewrites.resampling import CROP, WRITTEN_OUT, coordinate_mode, runs_on_directml

FAULT = KnownFault(
    sentence="A Resize with both axes and tf_crop_and_resize crashes.",
    effect="crash",
    owner=InRuntime("helper/OperatorHelper.cpp", "ResizeHelper::Initialize"),
    operators=("Resize",),
    matches=lambda node, scope: (
        graph.attribute(node, "axes") and coordinate_mode(node) == CROP and runs_on_directml(node)
    ),
    rewrite=WRITTEN_OUT,
    sample=Sample(
        """(float[1, 2, 9, 11] x) => (float[1, 2, 4, 5] y)
        <int64[2] size = {4, 5}, float[4] box = {0.2, 0.3, 0.8, 0.9}> {
        y = Resize <mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize",
            axes = [2, 3]> (x, box, , size) }""",
        opset=18,
    ),
    first_runtime="1.19.0",
)
