import numpy as np

from ..conditions import NO_OVERFLOW
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, require
from ..rewrites.parts import typed


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    if len(node.input) < 3 or not any(map(scope.is_empty, node.input)):
        return False
    return not all(map(scope.is_empty, node.input))


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(node.input[2:])
    op = {"Mean": "Add", "Sum": "Add"}.get(node.op_type, node.op_type)
    y = node.input[0]
    for name in node.input[1:]:
        y = new.op(op, y, name)
    if node.op_type == "Mean":
        y = new.op("Div", y, typed(new, scope, len(node.input), node.input[0]))
    new.op("Identity", y, out=node.output[0])


FAULT = KnownFault(
    sentence="Max, Mean, Min and Sum of three or more inputs raise if only some are empty.",
    effect="error",
    owner=InRuntime("DmlOperatorElementWise.cpp", "CreateSecondaryOperator"),
    error="MLOperatorAuthorImpl.cpp(2412) ... 80070057",
    operators=("Max", "Mean", "Min", "Sum"),
    matches=_matches,
    rewrite=Rewrite("took the inputs two at a time", _build, (NO_OVERFLOW,)),
    sample=Sample(
        "(float[0, 4] a, float[4] b, float[1] c) => (float[0, 4] y) { y = Min(a, b, c) }",
        values={"a": np.zeros((0, 4))},
    ),
)
