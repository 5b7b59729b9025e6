import numpy as np

from ..fault import InRuntime, KnownFault, Sample
from ..nodes import NodeProto, ObservedScope, graph
from ..rewrites.resampling import WRITTEN_OUT, inputs_of, is_of_the_old_kind

_PIXELS = 16  # This many pixels of the result are worked out both ways.


def _watches(node: NodeProto, scope: ObservedScope) -> list[str]:
    known = scope.constant(scales := inputs_of(node)[2]) is not None
    return [scales] if scales and is_of_the_old_kind(node) and not known else []


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    if not is_of_the_old_kind(node):
        return False
    given = scope.values_met(inputs_of(node)[2]) or [graph.attribute(node, "scales", [])]
    if not len(given[0]):
        return False
    sizes = scope.sizes(node.input[0], len(given[0]))
    scales = np.where([size == 1 for size in sizes], 1, given).reshape(-1, 1)
    if graph.attribute(node, "mode", b"nearest") != b"nearest":
        return bool((scales != 1).any())
    places, shift = (np.arange(_PIXELS) / scales).round(4), 0.5 / scales - 1
    right = np.where(scales < 1, np.ceil(places), np.floor(places))
    return bool((right != np.ceil((places + shift).round(3))).any())


FAULT = KnownFault(
    sentence="Before opset 11, a Resize or an Upsample is shifted by up to half a pixel, unless it "
    "is nearest and by a whole factor.",
    effect="wrong",
    owner=InRuntime("DmlOperatorResize.cpp", "ComputePixelOffsetsAndScales"),
    operators=("Resize", "Upsample"),
    matches=_matches,
    watches=_watches,
    only_if="a scale is not whole",
    rewrite=WRITTEN_OUT,
    sample=Sample(
        """(float[1, 2, 4, 4] x) => (float[1, 2, 8, 8] y) <float[4] scales = {1, 1, 2, 2}> {
        y = Resize <mode = "linear"> (x, scales) }""",
        opset=10,
    ),
    second_opinion="NumPy",
)
