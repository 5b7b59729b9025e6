import numpy as np

from ..fault import KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, Scope, graph, helper, require
from ..rewrites.parts import input_at, int64


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Scatter into a vector of zeros, since the indices count through the whole result."""
    require(kind := scope.element_type(node.input[0]))
    require(len(graph.attribute(node, "kernel_shape")) == 3)
    x, indices, shape = (input_at(node, slot) for slot in range(3))
    if not shape:
        kernel = np.array([1, 1, *graph.attribute(node, "kernel_shape")])
        strides = np.array([1, 1, *graph.attribute(node, "strides", [1] * 3)])
        pads = [0, 0, *np.reshape(graph.attribute(node, "pads", [0] * 6), (2, 3)).sum(0)]
        shape = new.op("Mul", new.op("Shape", x), int64(new, strides))
        shape = new.op("Add", shape, int64(new, kernel - strides - pads))
    zero, flat = helper.make_tensor("zero", kind, [1], [0]), int64(new, [-1])
    zeros = new.op("ConstantOfShape", shape, value=zero)
    vectors = (new.op("Reshape", each, flat) for each in (zeros, indices, x))
    scattered = new.op("ScatterElements" if scope.opset >= 11 else "Scatter", *vectors)
    new.op("Reshape", scattered, shape, out=node.output[0])


FAULT = KnownFault(
    sentence="MaxUnpool raises in three dimensions.",
    effect="error",
    owner="directml",
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("MaxUnpool",),
    matches=lambda node, scope: len(graph.attribute(node, "kernel_shape")) == 3,
    rewrite=Rewrite("wrote the node as a scatter into zeros", _build),
    sample=Sample("""(float[1, 2, 4, 4, 4] x) => (float[1, 2, 4, 4, 4] y) {
        p, i = MaxPool <kernel_shape = [2, 2, 2], strides = [2, 2, 2]> (x)
        y = MaxUnpool <kernel_shape = [2, 2, 2], strides = [2, 2, 2]> (p, i) }"""),
)
