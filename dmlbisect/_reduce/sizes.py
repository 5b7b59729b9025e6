"""Shrinks dimensions. Sizes that are multiples of one another shrink together."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from onnx import NodeProto, TensorProto, numpy_helper

from .case import Array, Case

Read = Callable[[TensorProto], Array]

_SIZE_ATTRIBUTES = ("hidden_size", "group", "kernel_shape", "split", "num_heads", "output_shape")
# The inputs that hold sizes, by operator.
_SIZE_INPUTS = {
    "ConstantOfShape": (0,),
    "Expand": (1,),
    "Reshape": (1,),
    "Resize": (3,),
    "Slice": (1, 2),
    "Split": (1,),
    "TopK": (1,),
}


def sizes_in(case: Case, read: Read) -> list[int]:
    shapes = [array.shape for array in case.feed.values()]
    shapes += [tuple(tensor.dims) for tensor in case.constants.values()]
    shapes += [tuple(read(case.constants[name]).flat) for name in _size_constants(case)]
    shapes += [
        (a.i, *a.ints) for n in case.nodes for a in n.proto.attribute if a.name in _SIZE_ATTRIBUTES
    ]
    return sorted({int(size) for shape in shapes for size in shape if 2 < size < 2**31 - 1})


def resized(case: Case, old: int, new: int, read: Read) -> Case:
    """Turn each multiple of `old` into that multiple of `new`, and cut each tensor to fit."""

    def scale(size: int) -> int:
        return size // old * new if 0 < size < 2**31 - 1 and size % old == 0 else size

    def cut(array: Array) -> Array:
        return np.array(array[tuple(slice(scale(size)) for size in array.shape)])

    def resize_attributes(proto: NodeProto) -> None:
        for attribute in (a for a in proto.attribute if a.name in _SIZE_ATTRIBUTES):
            if attribute.HasField("i"):
                attribute.i = scale(attribute.i)
            attribute.ints[:] = map(scale, list(attribute.ints))

    constants, hold_sizes = dict(case.constants), _size_constants(case)
    for name, tensor in case.constants.items():
        if name in hold_sizes:
            array = read(tensor)
            scaled = np.array([scale(int(size)) for size in array.flat], array.dtype)
            constants[name] = numpy_helper.from_array(scaled.reshape(array.shape), name)
        elif any(scale(size) != size for size in tensor.dims) and not is_setting(tensor):
            constants[name] = numpy_helper.from_array(cut(read(tensor)), name)
    feed = {name: cut(array) for name, array in case.feed.items()}
    return replace(case.edited(resize_attributes), constants=constants, feed=feed, hints={})


def is_setting(tensor: TensorProto) -> bool:
    """Tell whether a tensor is a few integers, such as axes, pads or a shape, and so not data."""
    whole = tensor.data_type == TensorProto.INT64  # an int32 may be a quantised model's bias
    return whole and len(tensor.dims) <= 1 and bool(np.prod(tensor.dims) <= 16)


def _size_constants(case: Case) -> set[str]:
    return {
        name
        for node in case.nodes
        for index, name in enumerate(node.proto.input)
        if index in _SIZE_INPUTS.get(node.proto.op_type, ()) and name in case.constants
    }
