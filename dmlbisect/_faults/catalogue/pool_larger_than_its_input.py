import numpy as np

from ..._model.edit import renamed, set_attribute
from ..conditions import FINITE, NOT_EMPTY
from ..fault import InRuntime, KnownFault, Rewrite, Sample
from ..nodes import Builder, NodeProto, ObservedScope, Scope, TensorProto, graph, require
from ..rewrites.parts import int64, joined, output_at, sizes_of, typed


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
    require({*graph.attribute(node, "dilations", [1])} == {1} and not output_at(node, 1))
    require(not graph.attribute(node, "count_include_pad"))
    is_fixed = all(scope.sizes(node.input[0], 2 + len(_needs(node)))[2:])
    if (node.op_type != "MaxPool" and is_fixed) or scope.opset < 11:
        _with_a_smaller_window(node, scope, new)
    elif node.op_type == "AveragePool":
        _as_a_share_of_ones(node, scope, new)
    else:
        mode = "edge" if node.op_type == "MaxPool" else "constant"
        node.input[0] = new.op("Pad", node.input[0], _pads(node, new), mode=mode)
        new.add_marked(node)


def _strides(node: NodeProto) -> list[int]:
    return [*graph.attribute(node, "strides", [1] * len(_needs(node)))]


def _pads(node: NodeProto, new: Builder) -> str:
    """Build the padding that fills the window, which is none for an input that is large enough."""
    needs = _needs(node)
    gaps = new.op("Sub", int64(new, needs), sizes_of(new, node.input[0], range(2, 2 + len(needs))))
    is_short = new.op("Greater", gaps, int64(new, 0))
    is_taken = new.op("And", is_short, new.op("Less", gaps, int64(new, _strides(node))))
    ends = new.op("Mul", gaps, new.op("Cast", is_taken, to=TensorProto.INT64))
    return joined(new, int64(new, [0] * (len(needs) + 4)), ends)


def _with_a_smaller_window(node: NodeProto, scope: Scope, new: Builder) -> None:
    sizes = scope.sizes(node.input[0])[2:]
    require(all(sizes), "the size of its input is not fixed")
    short = np.maximum(np.subtract(_needs(node), [size or 0 for size in sizes]), 0)
    require((short < _strides(node)).all())
    set_attribute(node, "kernel_shape", (graph.attribute(node, "kernel_shape") - short).tolist())
    new.add_marked(node)


def _as_a_share_of_ones(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Pad with zeros, and divide by the same pool of ones, which is 1 where nothing was padded."""
    x, pads, count = node.input[0], _pads(node, new), len(_needs(node))
    shape = joined(new, int64(new, [1, 1]), sizes_of(new, x, range(2, 2 + count)))
    ones = new.op("Expand", typed(new, scope, 1, x), shape)
    means = []
    for value in (x, ones):
        pool = renamed(node, {})
        pool.name, pool.input[0], pool.output[0] = (
            new.name(),
            new.op("Pad", value, pads),
            new.name(),
        )
        means.append(pool.output[0])
        new.add_marked(pool)
    new.op("Div", *means, out=node.output[0])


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
