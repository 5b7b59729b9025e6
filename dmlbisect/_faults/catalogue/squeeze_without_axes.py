from ..fault import InRuntime, KnownFault, Sample
from ..nodes import NodeProto, ObservedScope
from ..rewrites.squeezing import BY_RESHAPE, has_no_axes


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    is_declared = any(
        v.type.tensor_type.HasField("shape") for v in scope.declarations(node.output[0])
    )
    is_old = scope.opset < 13 and has_no_axes(node, scope)
    return is_old and not (is_declared or scope.is_fixed(node.input[0]))


FAULT = KnownFault(
    sentence="Before opset 13, a Squeeze with no axes raises if its input has a free size.",
    effect="error",
    owner=InRuntime("src/MLOperatorAuthorImpl.cpp", "InferAndVerifyOutputSizes", inferred=True),
    error="MLOperatorAuthorImpl.cpp(2804) ... 80070057",
    operators=("Squeeze",),
    matches=_matches,
    rewrite=BY_RESHAPE,
    sample=Sample(
        "(float[1, 1, N] x) => (float[N] y) { t = Tanh(x)  s = Squeeze(t)  y = Neg(s) }", opset=12
    ),
    measured_on=(("1.14.1", "1.18.1"),),
    first_runtime="1.18.0",
    fixed_in_runtime="1.23.0",
)
