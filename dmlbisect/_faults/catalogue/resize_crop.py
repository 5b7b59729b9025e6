from ..fault import InRuntime, KnownFault, Perhaps, Sample
from ..nodes import NodeProto, ObservedScope, graph
from ..rewrites.resampling import CROP, WRITTEN_OUT, coordinate_mode, runs_on_directml


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    if coordinate_mode(node) != CROP or graph.attribute(node, "axes") or not runs_on_directml(node):
        return False
    if 1 in scope.sizes(node.output[0], 0)[2:] and 1 not in scope.sizes(node.input[0], 0)[2:]:
        return True
    return graph.attribute(node, "mode") == b"linear" or Perhaps("the shift reaches another pixel")


FAULT = KnownFault(
    sentence="A Resize with tf_crop_and_resize is wrong, and raises if it takes an axis down to 1.",
    effect="wrong",
    owner=InRuntime("DmlOperatorResize.cpp", "ComputePixelOffsetsAndScales", inferred=True),
    operators=("Resize",),
    matches=_matches,
    rewrite=WRITTEN_OUT,
    sample=Sample("""(float[1, 2, 9, 11] x) => (float[1, 2, 4, 5] y)
        <int64[4] size = {1, 2, 4, 5}, float[8] box = {0, 0, 0.2, 0.3, 1, 1, 0.8, 0.9}> {
        y = Resize <mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize">
            (x, box, , size) }"""),
)
