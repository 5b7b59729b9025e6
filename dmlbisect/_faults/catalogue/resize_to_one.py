from ..fault import InRuntime, KnownFault, Sample
from ..nodes import NodeProto, ObservedScope
from ..rewrites.resampling import WRITTEN_OUT, coordinate_mode, runs_on_directml


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    if coordinate_mode(node) != b"pytorch_half_pixel" or not runs_on_directml(node):
        return False
    sizes = [*zip(scope.shape(node.input[0]), scope.shape(node.output[0]), strict=False)]
    return any(new == 1 and isinstance(old, int) and old > 1 for old, new in sizes)


FAULT = KnownFault(
    sentence="A Resize with pytorch_half_pixel is wrong where it takes an axis down to size 1.",
    effect="wrong",
    owner=InRuntime("DmlOperatorResize.cpp", "ComputePixelOffsetsAndScales"),
    operators=("Resize",),
    matches=_matches,
    rewrite=WRITTEN_OUT,
    sample=Sample("""(float[1, 2, 9, 11] x) => (float[1, 2, 3, 1] y)
        <int64[4] size = {1, 2, 3, 1}> {
        y = Resize <mode = "linear", coordinate_transformation_mode = "pytorch_half_pixel">
            (x, , , size) }"""),
)
