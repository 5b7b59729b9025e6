from ..fault import InRuntime, KnownFault, Sample
from ..rewrites.widening import IN_FP64

FAULT = KnownFault(
    sentence="Before opset 16, RoiAlign samples half a pixel away from where it should.",
    effect="wrong",
    owner=InRuntime("DmlOperatorRoiAlign.cpp", "DmlOperatorRegionOfInterestAlign"),
    operators=("RoiAlign",),
    matches=lambda node, scope: scope.opset < 16,
    rewrite=IN_FP64,
    sample=Sample(
        """(float[1, 2, 9, 9] x) => (float[1, 2, 2, 2] y)
        <float[1, 4] box = {1, 2, 6, 7}, int64[1] image = {0}> {
        y = RoiAlign <output_height = 2, output_width = 2, sampling_ratio = 2> (x, box, image) }"""
    ),
    report="https://github.com/onnx/onnx/issues/3428",
)
