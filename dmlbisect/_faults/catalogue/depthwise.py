import numpy as np
from onnx import NodeProto

from ..._model import graph
from ..._model.edit import Builder, set_attribute
from ..fault import KnownFault, Sample
from ..rule import Rewrite
from ..scope import Scope, require


def _matches(node: NodeProto, scope: Scope) -> bool:
    grouped = graph.attribute(node, "group", 1) > 1
    return grouped and scope.shape(node.output[0])[2:] == (1, 1)


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(graph.attribute(node, "auto_pad", b"NOTSET") == b"NOTSET")
    *pads, right = graph.attribute(node, "pads", [0] * 4)
    set_attribute(node, "pads", [*pads, right + graph.attribute(node, "strides", [1, 1])[1]])
    result = new.redirect(node)
    new.op("Gather", node.output[0], new.constant([0], np.int64), axis=3, out=result)


FAULT = KnownFault(
    id="depthwise-to-one",
    sentence="A depthwise Conv is wrong if its result is a single pixel.",
    effect="wrong",
    operators=("Conv",),
    matches=_matches,
    rewrite=Rewrite("padded the Conv to two pixels, and took the first", _build),
    sample=Sample("""(float[1, 4, 2, 2] x, float[4, 1, 2, 2] w) => (float[1, 4, 1, 1] y) {
        y = Conv <group = 4> (x, w) }"""),
    measured_on=(("1.8.0", "1.24.4"),),
    fixed_in="1.8.2",
    report="https://github.com/microsoft/DirectML/issues/234",
)
