import numpy as np
from onnx import NodeProto

from ..._model import graph
from ..._model.edit import Builder, set_attribute
from ..fault import KnownFault, Sample
from ..rule import Rewrite
from ..scope import Scope, require


def _matches(node: NodeProto, scope: Scope) -> bool:
    axes = graph.attribute(node, "axes", [])
    return bool(axes != sorted(axes))


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(axes := graph.attribute(node, "axes"))
    for name in ("axes", "starts", "ends"):
        set_attribute(node, name, np.take(graph.attribute(node, name), np.argsort(axes)).tolist())
    new.add(node)


FAULT = KnownFault(
    id="slice-unsorted-axes",
    sentence="Before opset 10, a Slice raises if its axes are not in order.",
    effect="error",
    error="MLOperatorAuthorImpl.cpp(2844) ... 80070057",
    operators=("Slice",),
    matches=_matches,
    rewrite=Rewrite("sorted the axes", _build),
    sample=Sample(
        """(float[4, 5] x) => (float[2, 3] y) {
        t = Slice <axes = [1, 0], starts = [0, 1], ends = [3, 3]> (x)  y = Tanh(t) }""",
        opset=9,
    ),
)
