"""Draws inputs for one rewritten place: of many sizes, and with ordinary and extreme values."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from onnx import TensorProto, helper

from ..._faults.place import FEW, Operand, Place
from ..._faults.shapes import is_static
from ..._model.inputs.arrays import Array, Arrays
from ..._model.inputs.vary import Extreme, other_shapes, values_like, with_extremes

_FREE_DRAWS, _FIXED_DRAWS, _FEWEST_DRAWS = 20, 3, 2
_MOST_ELEMENTS = 1 << 22  # Past this many, only small inputs are drawn for a place.
_USUAL_SIZE = 4
# The later inputs of these operators set the size of the result, so they get no extreme values.
_SIZED = ("Col2Im", "DFT", "Expand", "OneHot", "Reshape", "Resize", "STFT", "Tile", "Upsample")
_ALL_SIZES = ("ConstantOfShape", "Range")


@dataclass(frozen=True)
class Draw:
    arrays: Arrays
    extreme: Extreme | None = None


def needs_example(operand: Operand) -> bool:
    """Tell whether it takes a real value of an operand to draw others that are likely to fit."""
    is_float = operand.element_type in (TensorProto.FLOAT, TensorProto.FLOAT16)
    sizes = [size for size in operand.shape or () if isinstance(size, int)]
    return not (is_float and is_static(operand.shape) and math.prod(sizes) > FEW)


def drawn_for(
    place: Place, examples: Arrays, extremes: Sequence[Extreme]
) -> tuple[Place, list[Draw]]:
    """Return the place with the type of each operand, and inputs for it if they can be drawn."""
    arrays, operands = Arrays(), dict(place.operands)
    for name, operand in place.operands.items():
        if (array := examples[name] if name in examples else _guess(operand)) is None:
            return place, []
        dtype = np.dtype(object) if array.dtype.kind == "U" else array.dtype
        kind = operand.element_type or helper.np_dtype_to_tensor_dtype(dtype)
        arrays[name], operands[name] = array, replace(operand, element_type=kind)
    return replace(place, operands=operands), [*_draws(place, arrays, extremes)]


def _guess(operand: Operand) -> Array | None:
    """Make up a value that no run has shown, such as one in a branch that was not taken."""
    shapes = [shape for shape in (operand.shape, operand.usual) if shape is not None]
    if not (shapes and operand.element_type):
        return None
    axes = zip(*(shape for shape in shapes if len(shape) == len(shapes[0])), strict=True)
    sizes = [next((n for n in axis if isinstance(n, int)), _USUAL_SIZE) for axis in axes]
    dtype, random = helper.tensor_dtype_to_np_dtype(operand.element_type), np.random.default_rng(0)
    values = random.normal(size=sizes) if dtype.kind == "f" else random.integers(0, 2, sizes)
    return np.asarray(values, dtype) if dtype.kind in "fiub" else None


def _draws(place: Place, arrays: Arrays, extremes: Sequence[Extreme]) -> Iterator[Draw]:
    random, room, op = np.random.default_rng(0), _MOST_ELEMENTS, place.node.op_type
    axes = {name: _labels(name, place.operands[name], array) for name, array in arrays.items()}
    is_free = any(label is not None for labels in axes.values() for label in labels)
    extremes = [each for each in extremes if is_free or each is not Extreme.EMPTY]
    ordinary = [None] * (_FREE_DRAWS if is_free else _FIXED_DRAWS)
    floats = [
        name for name, array in arrays.items() if array.dtype.kind == "f" and op not in _SIZED
    ]
    data = [] if op in _ALL_SIZES else [n for n in arrays if n in (*place.node.input[:1], *floats)]
    kinds = [*ordinary[:_FEWEST_DRAWS], *extremes, *ordinary[_FEWEST_DRAWS:], *extremes]
    for number, extreme in enumerate(kinds):
        shapes = other_shapes(arrays, axes, random, empty=extreme is Extreme.EMPTY)
        if (size := sum(map(math.prod, shapes.values()))) > room and number >= _FEWEST_DRAWS:
            continue
        room = max(room - size, _MOST_ELEMENTS // _FREE_DRAWS)
        drawn = {name: values_like(arrays[name], shape, random) for name, shape in shapes.items()}
        drawn = with_extremes(drawn, data, extreme, random) if extreme else drawn
        yield Draw(drawn, extreme if all(a.size for a in drawn.values()) else Extreme.EMPTY)


def _labels(name: str, operand: Operand, array: Array) -> list[Hashable]:
    """Give each free axis a label, which two axes share if the graph proves them equal."""
    fits = operand.shape is not None and len(operand.shape) == array.ndim
    sizes = operand.shape if operand.shape and fits else (None,) * array.ndim
    return [None if isinstance(n, int) else n or (name, axis) for axis, n in enumerate(sizes)]
