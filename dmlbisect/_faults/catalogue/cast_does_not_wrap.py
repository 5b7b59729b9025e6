import numpy as np

from ..fault import KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, TensorProto, graph, helper, require

_NARROW = (TensorProto.INT8, TensorProto.UINT8, TensorProto.INT16, TensorProto.UINT16)


def _limits(kind: int) -> tuple[int, int]:
    limits = np.iinfo(helper.tensor_dtype_to_np_dtype(kind))
    return limits.min, limits.max


def _watches(node: NodeProto, scope: Scope) -> list[str]:
    if (to := graph.attribute(node, "to")) not in _NARROW:
        return []
    kind = scope.element_type(node.input[0])
    if not kind or helper.tensor_dtype_to_np_dtype(kind).kind not in "iu":
        return []
    (low, high), (least, most) = _limits(to), _limits(kind)
    return [node.input[0]] if least < low or most > high else []


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    seen = [each for name in _watches(node, scope) for each in scope.observations(name)]
    low, high = _limits(graph.attribute(node, "to")) if seen else (0, 0)
    return any(each.least < low or each.most > high for each in seen)


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(_watches(node, scope) and scope.opset >= 10)
    low, high = _limits(graph.attribute(node, "to"))
    start, span = (new.constant(each, np.int32) for each in (low, high - low + 1))
    shifted = new.op("Sub", new.op("Cast", node.input[0], to=TensorProto.INT32), start)
    node.input[0] = new.op("Add", new.op("Mod", shifted, span), start)
    new.add_marked(node)


FAULT = KnownFault(
    sentence="A Cast of an integer to 8 or 16 bits saturates, where it should wrap around.",
    effect="wrong",
    owner="shader",
    operators=("Cast",),
    matches=_matches,
    watches=_watches,
    only_if="a number does not fit into the new type",
    rewrite=Rewrite("wrapped the numbers around with a Mod", _build),
    keeps_pattern=True,
    sample=Sample(
        "(uint8[3] x) => (int8[3] y) { y = Cast <to = 3> (x) }", values={"x": [3, 200, 255]}
    ),
)
