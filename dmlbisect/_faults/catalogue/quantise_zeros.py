import numpy as np

from ..conditions import NO_UNDERFLOW
from ..fault import KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope


def _watches(node: NodeProto, scope: ObservedScope) -> list[str]:
    """Return the input, unless the scale only multiplies the product of its zeros."""
    readers = scope.readers(node.output[1])
    harmless = not scope.is_output(node.output[1]) and all(r.op_type == "Mul" for r in readers)
    return [] if harmless else [node.input[0]]


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    seen = (each for name in _watches(node, scope) for each in scope.observations(name))
    return any(each.loudest_row == 0 for each in seen)


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    scale, node.output[1] = node.output[1], new.name()
    new.add(node)
    is_zero = new.op("Equal", node.output[1], new.constant(0))
    new.op("Where", is_zero, new.constant(1), node.output[1], out=scale)


FAULT = KnownFault(
    sentence="DynamicQuantizeLinear of only zeros gives a scale of 0, and not 1.",
    effect="wrong",
    owner="directml",
    operators=("DynamicQuantizeLinear",),
    matches=_matches,
    watches=_watches,
    only_if="its input is all 0",
    rewrite=Rewrite("replaced a scale of 0 with 1", _build, (NO_UNDERFLOW,)),
    keeps_pattern=True,
    sample=Sample(
        """(float[4] x) => (uint8[4] y, float scale, uint8 zero) {
        y, scale, zero = DynamicQuantizeLinear(x) }""",
        values={"x": np.zeros(4)},
    ),
)
