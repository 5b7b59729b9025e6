import math

from ..conditions import FINITE
from ..fault import KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, TensorProto, graph, require

# The CPU of an older onnxruntime has no Max and Min for these.
_NARROW = (TensorProto.INT8, TensorProto.UINT8, TensorProto.INT16, TensorProto.UINT16)


def _watches(node: NodeProto, scope: ObservedScope) -> list[str]:
    return scope.from_data(*node.input[1:]) if node.input[2:] and all(node.input) else []


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    if node.input[2:]:
        lows, highs = map(scope.values_met, node.input[1:])
        return any((low > high).any() for low in lows for high in highs)
    return bool(graph.attribute(node, "min", -math.inf) > graph.attribute(node, "max", math.inf))


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    x, *bounds = node.input
    require(len(node.attribute) == 2 or (len(bounds) == 2 and all(bounds)))
    kind = scope.element_type(x) or TensorProto.FLOAT
    low, high = bounds or (
        new.op("Cast", new.constant(graph.attribute(node, name)), to=kind)
        for name in ("min", "max")
    )
    if kind in _NARROW:
        x, low, high = (new.op("Cast", name, to=TensorProto.INT32) for name in (x, low, high))
        new.op("Cast", new.op("Min", new.op("Max", x, low), high), to=kind, out=node.output[0])
    else:
        new.op("Min", new.op("Max", x, low), high, out=node.output[0])


FAULT = KnownFault(
    sentence="A Clip whose min is above its max gives the min, and not the max.",
    effect="wrong",
    owner="directml",
    operators=("Clip",),
    matches=_matches,
    watches=_watches,
    only_if="the bounds that it is fed are that way round",
    rewrite=Rewrite("wrote the Clip as Max and Min", _build, (FINITE,)),
    sample=Sample("""(float[2, 4] x) => (float[2, 4] y) <float low = {1}, float high = {0.5}> {
        y = Clip(x, low, high) }"""),
)
