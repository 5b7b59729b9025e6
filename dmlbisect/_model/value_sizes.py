"""Estimates how large the values of a model are, without running it."""

import math
from collections.abc import Mapping
from contextlib import suppress

import onnx
from onnx import ModelProto, TensorProto

from . import graph
from .edit import with_input_shapes
from .growth import inferred
from .types import element_types

_ITEM_BYTES: dict[int, int] = {TensorProto.FLOAT16: 2, TensorProto.INT8: 1, TensorProto.UINT8: 1}


def value_bytes(model: ModelProto, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, int]:
    """Return the bytes of each value in a sorted main graph, for inputs of these shapes.

    A value whose shape can't be inferred is taken to be as large as the largest that it reads.
    """
    copy = with_input_shapes(model, shapes)
    del copy.graph.value_info[:]
    for value in copy.graph.output:
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
    known, types = inferred_shapes(copy), element_types(copy)
    counts = {name: math.prod(shape) for name, shape in shapes.items()}
    for node in copy.graph.node:
        read = max((counts.get(name, 0) for name in graph.reads(node)), default=0)
        for name in node.output:
            shape = known.get(name, (None,))
            sizes = [size for size in shape if size is not None]
            counts[name] = math.prod(sizes) if len(sizes) == len(shape) else read
    return {name: count * _ITEM_BYTES.get(types.get(name, 0), 4) for name, count in counts.items()}


def inferred_shapes(model: ModelProto) -> dict[str, tuple[int | None, ...]]:
    """Return the shape of each value whose rank is known, with None for a size that is not."""
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        model = inferred(model)
    return {
        value.name: tuple(
            dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None
            for dim in value.type.tensor_type.shape.dim
        )
        for value in (*model.graph.input, *model.graph.value_info, *model.graph.output)
        if value.type.tensor_type.HasField("shape")
    }
