"""Computes the small constants that exporters put together from several nodes, such as pads."""

from collections.abc import Callable

import numpy as np
from onnx import NodeProto, helper, numpy_helper

from .._model import graph
from .._model.inputs.arrays import Array

_MOST_ELEMENTS = 1024
_DEEPEST = 40  # This many nodes in a row are folded.


def _axes(node: NodeProto, given: tuple[Array, ...]) -> tuple[int, ...] | None:
    axes = given[0] if given else graph.attribute(node, "axes")
    return None if axes is None else tuple(np.ravel(axes))


def _sliced(node: NodeProto, x: Array, starts: Array, ends: Array, *more: Array) -> Array:
    axes = more[0] if more else np.arange(len(starts))
    steps = more[1] if more[1:] else np.ones_like(starts)
    cuts = dict(zip(np.mod(axes, x.ndim), map(slice, starts, ends, steps), strict=True))
    return np.asarray(x[tuple(cuts.get(axis, slice(None)) for axis in range(x.ndim))])


def _filled(node: NodeProto, shape: Array) -> Array | None:
    value = graph.attribute(node, "value", numpy_helper.from_array(np.zeros(1, "f")))
    small = shape.prod(dtype=float) <= _MOST_ELEMENTS
    return np.full(shape, numpy_helper.to_array(value).flat[0]) if small else None


_FOLDS: dict[str, Callable[..., Array | None]] = {
    "Add": lambda node, a, b: a + b,
    "Cast": lambda node, x: x.astype(helper.tensor_dtype_to_np_dtype(graph.attribute(node, "to"))),
    "CastLike": lambda node, x, like: x.astype(like.dtype),
    "Concat": lambda node, *parts: np.concatenate(parts, graph.attribute(node, "axis")),
    "ConstantOfShape": _filled,
    "Equal": lambda node, a, b: a == b,
    "Gather": lambda node, x, at: x.take(at, graph.attribute(node, "axis", 0)),
    "Identity": lambda node, x: x,
    "Mul": lambda node, a, b: a * b,
    "Neg": lambda node, x: -x,
    "Reshape": lambda node, x, shape: x.reshape(shape) if shape.all() else None,
    "Shape": lambda node, x: None if node.attribute else np.array(x.shape, np.int64),
    "Slice": lambda node, *inputs: _sliced(node, *inputs) if inputs[2:] else None,
    "Squeeze": lambda node, x, *axes: x.squeeze(_axes(node, axes)),
    "Sub": lambda node, a, b: a - b,
    "Transpose": lambda node, x: x.transpose(graph.attribute(node, "perm")),
    "Unsqueeze": lambda node, x, *axes: np.expand_dims(x, _axes(node, axes) or ()),
    "Where": lambda node, condition, a, b: np.asarray(np.where(condition, a, b)),
}


def folded(
    node: NodeProto, value_of: Callable[[str, int], Array | None], depth: int
) -> Array | None:
    """Return the node's result, if it is small and `value_of` knows each input."""
    if not (fold := _FOLDS.get(node.op_type)) or depth >= _DEEPEST or not graph.is_standard(node):
        return None
    inputs = []
    for name in node.input:
        if (value := value_of(name, depth + 1)) is None or value.size > _MOST_ELEMENTS:
            return None
        inputs.append(value)
    with np.errstate(all="ignore"):
        result = fold(node, *inputs)
    return None if result is None or np.size(result) > _MOST_ELEMENTS else np.asarray(result)
