from onnx import NodeProto

from ..._model import graph
from ..._model.edit import Builder
from ..fault import KnownFault, Sample
from ..rewrites.attributes import without
from ..rule import Rewrite
from ..scope import Scope, require

_PICKS = ("Cast", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze")


def _holds_minus_one(name: str, scope: Scope) -> bool:
    """Tell whether a shape is put together from a constant with a -1 in it."""
    if given := scope.values_met(name):
        return any(-1 in sizes for sizes in given)
    if not (node := scope.maker(name)):
        return False
    parts = node.input if node.op_type == "Concat" else node.input[: node.op_type in _PICKS]
    return any(_holds_minus_one(part, scope) for part in parts)


def _watches(node: NodeProto, scope: Scope) -> list[str]:
    return scope.from_data(node.input[1]) if graph.attribute(node, "allowzero") else []


def _matches(node: NodeProto, scope: Scope) -> bool:
    return bool(graph.attribute(node, "allowzero")) and _holds_minus_one(node.input[1], scope)


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """ONNX forbids a 0 beside the -1 under allowzero, so the attribute has no effect."""
    require((sizes := scope.constant(node.input[1])) is None or sizes.all())
    without("allowzero").build(node, scope, new)


FAULT = KnownFault(
    id="reshape-allowzero",
    sentence="A Reshape with allowzero=1 raises if its shape holds a -1.",
    effect="error",
    error="MLOperatorAuthorImpl.cpp(2853) ... 80070057",
    operators=("Reshape",),
    matches=_matches,
    watches=_watches,
    only_if="the shape that it is fed holds a -1",
    rewrite=Rewrite("dropped the attribute allowzero", _build),
    sample=Sample(
        """(float[3, 4, 6] x) => (float[12, 6] y) <int64[2] rows = {-1, 6}> {
        t = Tanh(x)  y = Reshape <allowzero = 1> (t, rows) }""",
        opset=14,
    ),
    measured_on=(("1.15.4", "1.24.4"), ("1.15.4", "1.30.0")),
    report="https://github.com/microsoft/onnxruntime/issues/26826",
)
