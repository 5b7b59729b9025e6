import numpy as np

from ..fault import InRuntime, KnownFault, Perhaps, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, TensorProto, graph
from ..rewrites.parts import input_at, typed
from ..rewrites.ranks import PRODUCTS


def _watches(node: NodeProto, scope: ObservedScope) -> list[str]:
    """Return the first operand if it is an input of the model, which takes no run to look at."""
    return [name for name in scope.from_data(node.input[0]) if not scope.maker(name)]


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    a, b = node.input[0], node.input[PRODUCTS.get(node.op_type, 1)]
    empty = scope.is_empty(a) or scope.is_empty(b)
    if not (empty or scope.is_sized_by_data(a)):
        return False
    inner = scope.sizes(a)[0 if graph.attribute(node, "transA") else -1]
    if inner is None and (sizes := scope.sizes(b, 0)):
        inner = sizes[-1 if graph.attribute(node, "transB") or not sizes[1:] else -2]
    if inner is None:
        return Perhaps("the axis that it sums over is empty")
    if inner or scope.is_empty(node.output[0]):
        return False
    return bool(node.input[2:]) or Perhaps("its memory was used before")


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Give 0, or the bias, where the first operand is empty."""
    nothing = typed(new, scope, 0, node.output[0])
    if node.op_type == "QLinearMatMul":
        nothing = node.input[7]
    elif bias := input_at(node, {"Gemm": 2, "MatMulIntegerToFloat": 6}.get(node.op_type, 9)):
        nothing = new.op("Mul", bias, typed(new, scope, graph.attribute(node, "beta", 1), bias))
    filled = new.op("Cast", new.op("Size", node.input[0]), to=TensorProto.BOOL)
    result = new.redirect(node)
    new.op("Where", filled, node.output[0], nothing, out=result)


FAULT = KnownFault(
    sentence="A matrix product over an empty axis leaves its result unwritten.",
    effect="wrong",
    owner=InRuntime("DmlOperator.cpp", "DmlOperator::SetDmlOperatorDesc"),
    operators=("Gemm", *PRODUCTS),
    matches=_matches,
    watches=_watches,
    rewrite=Rewrite("gave the sum of no terms for an empty input", _build),
    keeps_pattern=True,
    sample=Sample(
        "(float[2, 0] x, float[0, 3] w, float[3] b) => (float[2, 3] y) { y = Gemm(x, w, b) }",
        values={"x": np.zeros((2, 0)), "w": np.zeros((0, 3))},
    ),
    report="https://github.com/microsoft/onnxruntime/issues/21483",
)
