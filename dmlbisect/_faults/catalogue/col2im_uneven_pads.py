import numpy as np

from ..._model.edit import drop_attribute
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, Scope, graph, require
from ..rewrites.parts import END, int64, sliced


def _pads(node: NodeProto) -> tuple[list[int], list[int]]:
    pads = graph.attribute(node, "pads", [])
    return pads[: len(pads) // 2], pads[len(pads) // 2 :]


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    before, after = _pads(node)
    require(before)
    node.input[1] = new.op("Add", node.input[1], int64(new, np.add(before, after)))
    drop_attribute(node, "pads")
    result, bounds = new.redirect(node), (before, [-each or END for each in after])
    sliced(new, scope, node.output[0], bounds, range(2, 2 + len(before)), result)


FAULT = KnownFault(
    sentence="Col2Im raises if its pads at the start differ from those at the end.",
    effect="error",
    owner=InRuntime("DmlOperatorCol2Im.cpp", "DmlOperatorCol2Im"),
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("Col2Im",),
    matches=lambda node, scope: _pads(node)[0] != _pads(node)[1],
    rewrite=Rewrite("folded into the padded image, and cropped that", _build),
    sample=Sample(
        """(float[1, 4, 16] x) => (float[1, 1, 4, 4] y)
        <int64[2] image = {4, 4}, int64[2] block = {2, 2}> {
        y = Col2Im <pads = [0, 0, 1, 1]> (x, image, block) }""",
        opset=18,
    ),
    first_runtime="1.19.0",
)
