import numpy as np

from ..conditions import FINITE, NOT_EMPTY
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, Scope, TensorProto, graph, helper, require
from ..rewrites.parts import input_at, int64


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Reduce each axis in turn with a TopK, which DirectML lacks for fp64."""
    x, axes = node.input[0], scope.constant(input_at(node, 1))
    require(scope.opset >= 18)
    require(axes is not None or not input_at(node, 1), "its axes are fed")
    if axes is None or not axes.size:
        axes = np.arange(0 if graph.attribute(node, "noop_with_empty_axes") else scope.rank(x))
    for axis in axes.tolist():
        inputs, x = [x, int64(new, [1])], new.name()
        largest = node.op_type == "ReduceMax"
        new.add(helper.make_node("TopK", inputs, [x, new.name()], axis=axis, largest=largest))
    if axes.size and not graph.attribute(node, "keepdims", 1):
        x = scope.with_axes(new, "Squeeze", x, axes.tolist())
    new.op("Identity", x, out=node.output[0])


FAULT = KnownFault(
    sentence="From opset 20, ReduceMax and ReduceMin raise on fp64.",
    effect="error",
    owner=InRuntime("OperatorRegistration.cpp", "operatorRegistrationInformationTable"),
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("ReduceMax", "ReduceMin"),
    matches=lambda node, scope: scope.element_type(node.input[0]) == TensorProto.DOUBLE,
    rewrite=Rewrite(
        "wrote the reduction as TopK, which runs on the CPU", _build, (FINITE, NOT_EMPTY)
    ),
    sample=Sample(
        """(float[2, 4] x) => (double[2, 1] y) <int64[1] axes = {1}> {
        t = Tanh(x)  d = Cast <to = 11> (t)  y = ReduceMax(d, axes) }""",
        opset=20,
    ),
)
