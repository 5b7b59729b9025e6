import numpy as np

from ..._model.edit import set_attribute
from ..conditions import FINITE, NOT_EMPTY
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, TensorProto, graph, require
from ..rewrites.parts import int64, joined, output_at, sizes_of


def _needs(node: NodeProto) -> list[int]:
    """Return for each spatial axis the size that fills the window, with its padding."""
    kernel = np.array(graph.attribute(node, "kernel_shape"))
    require("SAME" not in str(graph.attribute(node, "auto_pad")))
    reach = (kernel - 1) * graph.attribute(node, "dilations", 1) + 1
    pads = np.reshape(graph.attribute(node, "pads", [0, 0]), (2, -1))
    return [*map(int, reach - pads.sum(0))]


def _matches(node: NodeProto, scope: ObservedScope) -> bool:
    sizes = zip(scope.sizes(node.input[0], 0)[2:], _needs(node), strict=False)
    return any(size and size < need for size, need in sizes)


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Fit the one window to its input. The CPU has that window if it is short by under a stride."""
    x, needs = node.input[0], _needs(node)
    strides = graph.attribute(node, "strides", [1] * len(needs))
    require({*graph.attribute(node, "dilations", [1])} == {1} and not output_at(node, 1))
    if node.op_type == "MaxPool" and scope.opset >= 11:
        gaps = new.op("Sub", int64(new, needs), sizes_of(new, x, range(2, 2 + len(needs))))
        is_short = new.op("Greater", gaps, int64(new, 0))
        is_taken = new.op("And", is_short, new.op("Less", gaps, int64(new, strides)))
        ends = new.op("Mul", gaps, new.op("Cast", is_taken, to=TensorProto.INT64))
        pads = joined(new, int64(new, [0] * (len(needs) + 4)), ends)
        node.input[0] = new.op("Pad", x, pads, mode="edge")
    else:
        sizes = scope.sizes(x)[2:]
        require(all(sizes), "the size of its input is not fixed")
        short = np.maximum(np.subtract(needs, [size or 0 for size in sizes]), 0)
        require((short < strides).all() and not graph.attribute(node, "count_include_pad"))
        set_attribute(
            node, "kernel_shape", (graph.attribute(node, "kernel_shape") - short).tolist()
        )
    new.add_marked(node)


FAULT = KnownFault(
    sentence="A pool raises if its window is larger than its padded input, as ceil_mode allows.",
    effect="error",
    owner=InRuntime("helper/OperatorHelper.cpp", "InitializeKernelOutputDimensions"),
    error="MLOperatorAuthorImpl.cpp(2818) ... 80070057",
    operators=("AveragePool", "LpPool", "MaxPool"),
    matches=_matches,
    watches=lambda node, scope: [*node.input] if graph.attribute(node, "ceil_mode") else [],
    rewrite=Rewrite("fitted the window and the input to each other", _build, (FINITE, NOT_EMPTY)),
    keeps_pattern=True,
    sample=Sample("""(float[1, 2, 2, 2] x) => (float[1, 2, 1, 1] y) {
        y = MaxPool <kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1> (x) }"""),
    second_opinion="NumPy",
)
