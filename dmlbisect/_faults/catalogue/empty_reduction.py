import numpy as np
from onnx import NodeProto, TensorProto, helper

from ..._model.edit import Builder
from ..fault import KnownFault, Sample
from ..rule import Rewrite
from ..scope import Scope, require

_IDENTITIES = {"ReduceMax": -np.inf, "ReduceMin": np.inf, "ReduceProd": 1}
_IDENTITIES["ReduceLogSumExp"] = -np.inf


def _watches(node: NodeProto, scope: Scope) -> list[str]:
    return [] if scope.is_rewritten(node) else [node.input[0]]


def _matches(node: NodeProto, scope: Scope) -> bool:
    empty = any(0 in shape for name in _watches(node, scope) for shape in scope.shapes_met(name))
    return empty and not any(0 in shape for shape in scope.shapes_met(node.output[0]))


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """If the input is empty and the result is not, each element of the result reduces nothing."""
    require((kind := scope.element_type(node.input[0])) not in (0, TensorProto.BOOL))
    dtype, identity = helper.tensor_dtype_to_np_dtype(kind), _IDENTITIES[node.op_type]
    if dtype.kind in "iu" and np.isinf(identity):
        identity = np.iinfo(dtype).max if identity > 0 else np.iinfo(dtype).min
    filled = new.op("Cast", new.op("Size", node.input[0]), to=TensorProto.BOOL)
    result = new.redirect(node)
    new.op("Where", filled, node.output[0], new.constant(identity, dtype), out=result)


FAULT = KnownFault(
    id="empty-reduction",
    sentence="ReduceMax, ReduceMin, ReduceProd and ReduceLogSumExp of an empty set give 0.",
    effect="wrong",
    operators=(*_IDENTITIES,),
    matches=_matches,
    watches=_watches,
    rewrite=Rewrite("gave the operator's identity for an empty input", _build),
    sample=Sample(
        "(float[2, N] x) => (float[2, 1] y) { y = ReduceProd <axes = [1]> (x) }",
        values={"x": np.zeros((2, 0))},
    ),
)
