import numpy as np

from ..fault import InRuntime, KnownFault, Perhaps, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, TensorProto, graph, helper, require
from ..rewrites.parts import input_at

_IDENTITIES = {"ReduceMax": -np.inf, "ReduceMin": np.inf, "ReduceProd": 1}
_IDENTITIES |= dict.fromkeys(("ReduceLogSum", "ReduceLogSumExp"), -np.inf)
# An unwritten result is often 0 in a fresh process, which is right for these.
_SUMS = ("ReduceL1", "ReduceL2", "ReduceMean", "ReduceSum", "ReduceSumSquare")


def _watches(node: NodeProto, scope: ObservedScope) -> list[str]:
    """Return the input, unless each axis that is reduced has a fixed size."""
    axes = scope.constant(input_at(node, 1)) if node.input[1:] else graph.attribute(node, "axes")
    shape = scope.shape(node.input[0])
    reduced = shape if axes is None or not len(axes) else [shape[axis] for axis in axes]
    fixed = all(isinstance(size, int) and size for size in reduced)
    return [] if fixed else [node.input[0]]


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    x = node.input[0]
    if not (scope.is_empty(x) or scope.is_sized_by_data(x)) or not _watches(node, scope):
        return False
    if not scope.is_empty(x):
        return Perhaps("its input is empty")
    stale = Perhaps("its memory was used before") if node.op_type in _SUMS else True
    return not scope.is_empty(node.output[0]) and stale


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Fill the result with the operator's identity where the input is empty."""
    require((kind := scope.element_type(node.input[0])) not in (0, TensorProto.BOOL))
    dtype, identity = helper.tensor_dtype_to_np_dtype(kind), _IDENTITIES.get(node.op_type, 0)
    if dtype.kind in "iu" and np.isinf(identity):
        identity = np.iinfo(dtype).max if identity > 0 else np.iinfo(dtype).min
    filled = new.op("Cast", new.op("Size", node.input[0]), to=TensorProto.BOOL)
    result = new.redirect(node)
    new.op("Where", filled, node.output[0], new.constant(identity, dtype), out=result)


FAULT = KnownFault(
    sentence="A reduction of an empty set leaves its result unwritten.",
    effect="wrong",
    owner=InRuntime("DmlOperator.cpp", "DmlOperator::SetDmlOperatorDesc"),
    operators=(*_IDENTITIES, *_SUMS),
    matches=_matches,
    watches=_watches,
    rewrite=Rewrite("gave the operator's identity for an empty input", _build),
    keeps_pattern=True,
    sample=Sample(
        "(float[2, 0] x) => (float[2, 1] y) { y = ReduceProd <axes = [1]> (x) }",
        values={"x": np.zeros((2, 0))},
    ),
)
