from ..fault import InRuntime, KnownFault, Sample

FAULT = KnownFault(
    sentence="Before opset 14, a BatchNormalization raises if it has the results of training.",
    effect="error",
    owner=InRuntime("helper/OperatorHelper.cpp", "BatchNormalizationHelper::Initialize"),
    error="80070057",
    operators=("BatchNormalization",),
    matches=lambda node, scope: len(node.output) > 3,
    rewrite=None,
    sample=Sample(
        """(float[2, 3, 4] x, float[3] w) => (float[2, 3, 4] y) <float[3] v = {1, 1, 1}> {
        y, mean, variance, a, b = BatchNormalization(x, w, w, w, v) }"""
    ),
    second_opinion="NumPy",
)
