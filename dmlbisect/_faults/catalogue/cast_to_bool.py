from ..._model.types import FLOATS
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, TensorProto, graph, require


def _watches(node: NodeProto, scope: Scope) -> list[str]:
    to_bool = graph.attribute(node, "to") == TensorProto.BOOL
    return [name for name in node.input if to_bool and scope.element_type(name) in FLOATS]


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    seen = (each for name in _watches(node, scope) for each in scope.observations(name))
    return any(each.has_values_below_one for each in seen)


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(_watches(node, scope) and scope.opset >= 11)
    zero = new.op("Cast", new.constant(0), to=scope.element_type(node.input[0]))
    new.op("Not", new.op("Equal", node.input[0], zero), out=node.output[0])


FAULT = KnownFault(
    sentence="A Cast from a float to bool gives false for a number below 1, such as 0.5 or -2, "
    "and for NaN.",
    effect="wrong",
    owner=InRuntime("DmlOperatorCast.cpp", "DmlOperatorCast"),
    operators=("Cast",),
    matches=_matches,
    watches=_watches,
    only_if="its input holds such a number",
    rewrite=Rewrite("wrote the Cast as a comparison with 0", _build),
    sample=Sample(
        "(float[4] x) => (bool[4] y) { y = Cast <to = 9> (x) }", values={"x": [0, 0.5, 1, -2]}
    ),
)
