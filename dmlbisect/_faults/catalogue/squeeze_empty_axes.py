from ..fault import InRuntime, KnownFault, Sample
from ..rewrites.squeezing import BY_RESHAPE, has_empty_axes

FAULT = KnownFault(
    sentence="A Squeeze raises if its input of axes is empty.",
    effect="error",
    owner=InRuntime("src/MLOperatorAuthorImpl.cpp", "InferAndVerifyOutputSizes", inferred=True),
    error="MLOperatorAuthorImpl.cpp(2844) ... 80070057",
    operators=("Squeeze",),
    matches=has_empty_axes,
    rewrite=BY_RESHAPE,
    sample=Sample(
        """(float[1, 1, 5] x) => (float[5] y) <int64[0] axes = {}, int64[1] all = {-1}> {
        s = Squeeze(x, axes)  t = Tanh(s)  y = Reshape(t, all) }"""
    ),
    second_opinion="NumPy",
)
