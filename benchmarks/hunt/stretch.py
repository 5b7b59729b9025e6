"""Makes a small model large, by stretching every axis that has one of the chosen sizes."""

import math
from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, numpy_helper

from dmlbisect._model.edit import copied
from dmlbisect._model.inputs.arrays import Array, Arrays
from dmlbisect._model.sums import PRODUCTS
from dmlbisect._model.value_sizes import inferred_shapes

from .dice import Dice
from .sketch import Invalid, need

KINDS = LONG, MANY = "past 2^16 along an axis", "past 2^24 elements, and so past 2^23"
_LONG_AXIS, _MANY_ELEMENTS = 70_001, 17_600_000
_MOST_ELEMENTS = 30_000_000  # A software device takes no buffer over 128 MiB.
_MOST_WORK = 2**29  # of a product, taken as the root of its three tensors' sizes multiplied
_FEW = 8  # A constant of no more numbers holds sizes, axes or the like.


def stretched(model: ModelProto, feed: Arrays, kind: str, dice: Dice) -> tuple[ModelProto, Arrays]:
    """Raise `Invalid` if the model does not take such sizes, or would be too costly."""
    need(shape := [n for n in max(feed.values(), key=np.size).shape if n > 1])
    if kind == LONG:
        sizes, new = {dice.pick("long axis", *reversed(shape))}, _LONG_AXIS
    else:
        sizes = {*shape[-dice.pick("large axes", 2, 2, 1) :]}
        new = bisect_left(
            range(2**25), _MANY_ELEMENTS, key=lambda n: _largest(model, feed, sizes, n)
        )
    need(0 < _largest(model, feed, sizes, new) <= _MOST_ELEMENTS)
    declared = _declared(model, feed, sizes, new)
    shapes = {name: [*filter(None, each)] for name, each in inferred_shapes(declared).items()}
    for node in declared.graph.node:
        need(_can_be_tried(node, shapes, new))
    return _filled(model, feed, sizes, new, dice.numbers("stretched"))


def _can_be_tried(node: NodeProto, shapes: Mapping[str, Sequence[int]], new: int) -> bool:
    op = node.op_type
    first, second = (shapes.get(name, ()) for name in (*node.input, "", "")[:2])
    if op.startswith("Scatter") or op == "MaxUnpool":
        return new not in second  # Indices that are drawn again would name one place twice.
    if op == "Col2Im":
        return new not in first[1:]  # Those axes have to fit its constants.
    if "Attention" in op or op.endswith(("GRU", "LSTM", "RNN")):
        return False  # The software device takes many minutes for a long sequence.
    work = math.prod([*first, *second, *shapes.get(node.output[0], ())])
    return work <= _MOST_WORK**2 or not (op in PRODUCTS or "MatMul" in op)


def _shape(shape: Sequence[int], sizes: Collection[int], new: int) -> list[int]:
    return [new if size in sizes else size for size in shape]


def _is_data(array: Array, sizes: Collection[int]) -> bool:
    is_few = array.size <= _FEW and array.ndim < 2 and array.dtype.kind != "f"
    return not is_few and any(size in sizes for size in array.shape)


def _declared(model: ModelProto, feed: Arrays, sizes: Collection[int], new: int) -> ModelProto:
    """Return a model in which each stretched tensor is an input, and each other a constant."""
    arrays = {t.name: numpy_helper.to_array(t) for t in model.graph.initializer} | feed
    body = (copy := copied(model)).graph
    del body.input[:], body.initializer[:]
    for name, array in arrays.items():
        tensor = numpy_helper.from_array(array, name)
        if _is_data(array, sizes):
            shape = _shape(array.shape, sizes, new)
            body.input.append(onnx.helper.make_tensor_value_info(name, tensor.data_type, shape))
        else:
            body.initializer.append(tensor)
    return copy


def _largest(model: ModelProto, feed: Arrays, sizes: Collection[int], new: int) -> int:
    shapes = inferred_shapes(_declared(model, feed, sizes, max(new, 1))).values()
    return max((math.prod(filter(None, shape)) for shape in shapes), default=0)


def _filled(
    model: ModelProto, feed: Arrays, sizes: Collection[int], new: int, numbers: np.random.Generator
) -> tuple[ModelProto, Arrays]:
    def grown(array: Array) -> Array:
        """Draw from the array's own values, which fit its role. Floats are made unequal."""
        if not _is_data(array, sizes):
            return array
        need(array.size)
        shape = _shape(array.shape, sizes, new)
        drawn: Array = numbers.choice(array.ravel(), shape)
        if array.dtype.kind == "f":
            drawn *= 1 - numbers.random(shape, np.float32) / 2
        return drawn

    body, feed = (copy := copied(model)).graph, {name: grown(a) for name, a in feed.items()}
    for tensor in body.initializer:
        tensor.CopyFrom(numpy_helper.from_array(grown(numpy_helper.to_array(tensor)), tensor.name))
    for value in body.input:
        for dim, size in zip(value.type.tensor_type.shape.dim, feed[value.name].shape, strict=True):
            if not dim.dim_param:
                dim.dim_value = size
    try:
        onnx.shape_inference.infer_shapes(copy, strict_mode=True)
    except onnx.shape_inference.InferenceError:
        raise Invalid from None
    return copy, feed
