from collections.abc import Sequence

from ..._model.edit import drop_attribute
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, graph, require
from ..rewrites.parts import int64

_KEEPS = ("Identity", "Reshape", "Squeeze", "Unsqueeze")
_PICKS = (*_KEEPS, "Cast", "Gather", "Slice")


def _parts(name: str, scope: Scope, through: Sequence[str]) -> list[str]:
    """Return a shape, and all that it is put together from by Concat and the nodes `through`."""
    names, seen = [name], {name}
    for each in names:
        if scope.constant(each) is None and (node := scope.maker(each)):
            first = node.input[:1] if node.op_type in through else []
            names += (new := {*(node.input if node.op_type == "Concat" else first)} - seen)
            seen |= new
    return names


def _holds_minus_one(name: str, scope: ObservedScope) -> bool:
    """Tell whether a shape has a -1, or else is put together from a value that has one."""
    parts = (sizes for part in _parts(name, scope, _PICKS) for sizes in scope.values_met(part))
    return any(-1 in sizes for sizes in scope.values_met(name) or parts)


def _watches(node: NodeProto, scope: ObservedScope) -> list[str]:
    return scope.from_data(node.input[1]) if graph.attribute(node, "allowzero") else []


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    return bool(graph.attribute(node, "allowzero")) and _holds_minus_one(node.input[1], scope)


def _always_holds_minus_one(name: str, scope: Scope) -> bool:
    return any(v is not None and -1 in v for v in map(scope.constant, _parts(name, scope, _KEEPS)))


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Drop allowzero if the shape always holds a -1, and so no 0. Otherwise work the -1 out."""
    require(graph.attribute(node, "allowzero"))
    x, shape = node.input
    if _always_holds_minus_one(shape, scope):
        require((sizes := scope.constant(shape)) is None or sizes.all())
        new.words = "dropped the attribute allowzero"
        drop_attribute(node, "allowzero")
        new.add(node)
        return
    new.words = "worked out the -1 of the shape in the graph"
    rest, one = new.op("Abs", new.op("ReduceProd", shape)), int64(new, 1)
    lacking = new.op("Div", new.op("Size", x), new.op("Max", rest, one))
    node.input[1] = new.op("Where", new.op("Equal", shape, int64(new, -1)), lacking, shape)
    new.add_marked(node)


FAULT = KnownFault(
    sentence="A Reshape with allowzero=1 raises if its shape holds a -1.",
    effect="error",
    owner=InRuntime("helper/OperatorHelper.cpp", "ReshapeHelper::GetOutputShapes"),
    error="MLOperatorAuthorImpl.cpp(2853) ... 80070057",
    operators=("Reshape",),
    matches=_matches,
    watches=_watches,
    only_if="the shape that it is fed holds a -1",
    rewrite=Rewrite(
        "dropped the attribute allowzero, or worked out the -1 of a shape that is fed", _build
    ),
    keeps_pattern=True,
    sample=Sample(
        """(float[3, 4, 6] x) => (float[12, 6] y) <int64[2] rows = {-1, 6}> {
        t = Tanh(x)  y = Reshape <allowzero = 1> (t, rows) }""",
        opset=14,
    ),
    measured_on=(("1.15.4", "1.24.4"), ("1.15.4", "1.30.0")),
    report="https://github.com/microsoft/onnxruntime/issues/26826",
)
