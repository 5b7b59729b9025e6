from ..fault import InRuntime, KnownFault, Perhaps, Sample
from ..nodes import NodeProto, ObservedScope, graph
from ..rewrites.resampling import WRITTEN_OUT, inputs_of, runs_on_directml


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    policy = graph.attribute(node, "keep_aspect_ratio_policy", b"stretch")
    if policy == b"stretch" or not runs_on_directml(node):
        return False
    asked, sizes = scope.constant(inputs_of(node)[3]), scope.sizes(node.output[0])
    given = [sizes[axis] for axis in graph.attribute(node, "axes", range(len(sizes)))]
    if asked is None or None in given:
        return Perhaps("the policy changes a size")
    return bool(asked.tolist() != given)


FAULT = KnownFault(
    sentence="A Resize raises where keep_aspect_ratio_policy changes the size that is asked for.",
    effect="error",
    owner=InRuntime("helper/OperatorHelper.cpp", "ResizeHelper::Initialize"),
    error="MLOperatorAuthorImpl.cpp(2853) ... 80070057",
    operators=("Resize",),
    matches=_matches,
    rewrite=WRITTEN_OUT,
    sample=Sample(
        """(float[1, 2, 9, 11] x) => (float[1, 2, 4, 5] y) <int64[2] size = {4, 7}> {
        y = Resize <mode = "linear", axes = [2, 3], keep_aspect_ratio_policy = "not_larger">
            (x, , , size) }""",
        opset=18,
    ),
    first_runtime="1.19.0",
)
