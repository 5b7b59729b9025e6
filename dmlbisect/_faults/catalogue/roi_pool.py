import math

from onnx import NodeProto

from ..._model import graph
from ..._model.edit import Builder, set_attribute
from ..fault import KnownFault, Sample
from ..rule import Rewrite
from ..scope import Scope


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Each bin is made up of some bins of a finer, square grid."""
    side = math.lcm(*(bins := graph.attribute(node, "pooled_shape")))
    set_attribute(node, "pooled_shape", [side, side])
    result, window = new.redirect(node), [side // count for count in bins]
    new.op("MaxPool", node.output[0], out=result, kernel_shape=window, strides=window)


FAULT = KnownFault(
    id="roi-pool-not-square",
    sentence="MaxRoiPool raises if its pooled_shape is not square.",
    effect="error",
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("MaxRoiPool",),
    matches=lambda node, scope: len({*graph.attribute(node, "pooled_shape")}) > 1,
    rewrite=Rewrite("pooled to a square grid first", _build, "each box lies within the image"),
    sample=Sample("""(float[1, 2, 9, 9] x) => (float[1, 2, 2, 4] y)
        <float[1, 5] box = {0, 1, 0, 8, 7}> { y = MaxRoiPool <pooled_shape = [2, 4]> (x, box) }"""),
    second_opinion="NumPy",
)
