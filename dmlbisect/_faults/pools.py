"""Reads the windows of a pool that has ceil_mode."""

from onnx import NodeProto

from .._model import graph
from .scope import require


def geometry_of(node: NodeProto) -> list[tuple[int, int, int, int]]:
    """Return the reach of the window, the stride and the two pads, for each spatial axis."""
    require(graph.attribute(node, "ceil_mode"))
    count = len(kernel := graph.attribute(node, "kernel_shape"))
    strides, dilations = (
        graph.attribute(node, name, [1] * count) for name in ("strides", "dilations")
    )
    pads = graph.attribute(node, "pads", [0] * 2 * count)
    return [
        ((kernel[n] - 1) * dilations[n] + 1, strides[n], pads[n], pads[count + n])
        for n in range(count)
    ]
