from ..._model.types import FLOATS
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope
from ..rewrites.parts import typed


def _watches(node: NodeProto, scope: ObservedScope) -> list[str]:
    step = scope.constant(node.input[2])
    if step is not None and abs(step) == 1:
        return []
    counted = scope.from_data(*node.input) and scope.element_type(node.input[0]) not in FLOATS
    return [name for name in node.input if counted and scope.constant(name) is None]


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    if not _watches(node, scope):
        return False
    starts, limits, steps = map(scope.values_met, node.input)
    gaps = (start - limit for start in starts for limit in limits)
    return any(0 < gap[0] / step[0] < 1 for gap in gaps for step in steps if step[0])


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    start, limit, step = node.input
    backwards = new.op("Less", step, typed(new, scope, 0, start))
    passed = new.op("Xor", new.op("Less", limit, start), backwards)
    node.input[1] = new.op("Where", passed, start, limit)
    new.add_marked(node)


FAULT = KnownFault(
    sentence="A Range of integers gives one number, and not none, if its start is past its limit "
    "by less than a step.",
    effect="wrong",
    owner=InRuntime("helper/OperatorHelper.cpp", "RangeHelper::Initialize"),
    operators=("Range",),
    matches=_matches,
    watches=_watches,
    only_if="the start is past the limit by less than a step",
    rewrite=Rewrite("moved a limit that is passed to the start", _build),
    keeps_pattern=True,
    sample=Sample(
        """(int64 start) => (int64[N] y) <int64 limit = {4}, int64 step = {2}> {
        y = Range(start, limit, step) }""",
        values={"start": 5},
    ),
)
