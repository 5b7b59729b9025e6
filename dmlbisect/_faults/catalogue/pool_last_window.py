import numpy as np

from ..fault import KnownFault, Perhaps, Rewrite, Sample
from ..neighbours import is_quantised_around
from ..nodes import Builder, NodeProto, ObservedScope, Scope, graph, require
from ..pools import add_without_surplus, geometry_of


def _matches(node: NodeProto, scope: ObservedScope) -> object:
    require(not graph.attribute(node, "storage_order"))
    geometry, first = geometry_of(node), 1 if graph.attribute(node, "channels_last") else 2
    sizes, unsure = scope.sizes(node.input[0], len(geometry) + 2)[first:], False
    for size, (reach, stride, before, after) in zip(sizes, geometry, strict=False):
        if size is None:
            unsure |= reach < stride + after
        elif -((reach - size - before - after) // stride) * stride >= size + before:
            return True
    return unsure and Perhaps("the size of its input leaves such a window")


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    """Cut the surplus window off. An 8-bit pool is done in floats, and a Max keeps it unfused."""
    if graph.is_standard(node):
        if is_quantised_around(node, scope):
            node.input[0] = new.op("Max", node.input[0], node.input[0])
        add_without_surplus(node, node, new)
        return
    counts_more = graph.attribute(node, "count_include_pad") and scope.opset >= 19
    require(scope.opset >= 10 and not counts_more, "this opset has no pool that counts as it does")
    rank, last = len(geometry_of(node)) + 2, graph.attribute(node, "channels_last")
    order = [0, rank - 1, *range(1, rank - 1)] if last else [*range(rank)]
    x = new.op("DequantizeLinear", *node.input[:3])
    x = new.op("Transpose", new.op("Max", x, x), perm=order)
    pool = NodeProto(op_type="AveragePool", input=[x], output=[y := new.name()])
    pool.attribute.extend(each for each in node.attribute if each.name != "channels_last")
    add_without_surplus(pool, pool, new)
    y = new.op("Transpose", y, perm=np.argsort(order).tolist())
    new.op("QuantizeLinear", new.op("Max", y, y), *node.input[3:], out=node.output[0])


FAULT = KnownFault(
    sentence="With ceil_mode, a pool keeps a last window that starts past the end of its input. "
    "QLinearAveragePool may raise instead.",
    effect="wrong",
    owner="unspecified",
    operators=("AveragePool", "LpPool", "MaxPool", "QLinearAveragePool"),
    matches=_matches,
    rewrite=Rewrite("cut the surplus window off the result", _build),
    keeps_pattern=True,
    sample=Sample("""(float[1, 2, 5, 5] x) => (float[1, 2, H, W] y) {
        y = AveragePool <kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1],
            ceil_mode = 1> (x) }"""),
    first_runtime="1.21.0",  # The CPU of earlier releases keeps that window too.
)
