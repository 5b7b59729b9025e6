from ..fault import InRuntime, KnownFault, Perhaps, Sample
from ..nodes import NodeProto, ObservedScope
from ..rewrites.squeezing import BY_RESHAPE, has_empty_axes


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    sizes = scope.sizes(node.input[0], 1) if has_empty_axes(node, scope) else ()
    return 1 in sizes or (None in sizes and Perhaps("a size of its input is 1"))


FAULT = KnownFault(
    sentence="A Squeeze raises if its input of axes is empty, and it has an axis to drop.",
    effect="error",
    owner=InRuntime("src/MLOperatorAuthorImpl.cpp", "InferAndVerifyOutputSizes", inferred=True),
    error="MLOperatorAuthorImpl.cpp(2844) ... 80070057",
    operators=("Squeeze",),
    matches=_matches,
    rewrite=BY_RESHAPE,
    sample=Sample(
        """(float[1, 1, 5] x) => (float[5] y) <int64[0] axes = {}, int64[1] all = {-1}> {
        s = Squeeze(x, axes)  t = Tanh(s)  y = Reshape(t, all) }"""
    ),
    second_opinion="NumPy",
)
