from ..fault import KnownFault, Sample
from ..nodes import NodeProto, ObservedScope, TensorProto
from ..rewrites.widening import INTEGERS_IN_FP64

_LOW = 2**31
_COMPARING = ("Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Min")


def _watches(node: NodeProto, scope: ObservedScope) -> list[str]:
    wide = scope.element_type(node.input[0]) == TensorProto.INT64
    return scope.from_data(*node.input) if wide else []


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    seen = (each for name in _watches(node, scope) for each in scope.observations(name))
    return any(each.least < -_LOW or each.most >= _LOW for each in seen)


FAULT = KnownFault(
    sentence="Two int64 numbers can be put in the wrong order if one needs more than 32 bits.",
    effect="wrong",
    owner="shader",
    operators=(*_COMPARING, "ArgMax", "ArgMin", "ReduceMax", "ReduceMin", "TopK"),
    matches=_matches,
    watches=_watches,
    rewrite=INTEGERS_IN_FP64,
    sample=Sample(
        "(int64[2] a, int64[2] b) => (bool[2] y) { y = Greater(a, b) }",
        values={"a": [2**31 + 4, 1], "b": [3, 2]},
    ),
)
