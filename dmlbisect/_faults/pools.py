"""Reads the windows of a pool that has ceil_mode, and cuts a surplus one off."""

import numpy as np
from onnx import NodeProto

from .._model import graph
from .._model.edit import Builder
from .scope import require


def geometry_of(node: NodeProto) -> list[tuple[int, int, int, int]]:
    """Return the reach of the window, the stride and the two pads, for each spatial axis."""
    require(graph.attribute(node, "ceil_mode"))
    count = len(kernel := graph.attribute(node, "kernel_shape"))
    strides = graph.attribute(node, "strides", [1] * count)
    dilations = graph.attribute(node, "dilations", [1] * count)
    pads = graph.attribute(node, "pads", [0] * 2 * count)
    return [
        ((kernel[n] - 1) * dilations[n] + 1, strides[n], pads[n], pads[count + n])
        for n in range(count)
    ]


def add_without_surplus(pool: NodeProto, like: NodeProto, new: Builder) -> None:
    """Add `pool`, and cut off each window that starts past the end of the input of `like`."""
    _, strides, before, _ = np.array(geometry := geometry_of(like)).T
    axes = new.constant(np.arange(len(geometry)) + 2, np.int64)
    sizes = new.op("Gather", new.op("Shape", like.input[0]), axes)
    padded = new.op("Add", sizes, new.constant(before + strides - 1, np.int64))
    ends, results = new.op("Div", padded, new.constant(strides, np.int64)), [*pool.output]
    pool.output[:] = [name and new.name() for name in results]
    new.add(pool)
    for source, result in zip(pool.output, results, strict=True):
        if result:
            new.op("Slice", source, new.constant(0 * strides, np.int64), ends, axes, out=result)
