"""Draws inputs for one rewritten place: of many sizes, and with ordinary and extreme values."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from onnx import NodeProto, TensorProto, helper

from .._faults.place import FEW, Operand, Place
from .._faults.rewrites.spectra import is_inverse_of_real
from .._faults.shapes import Shape, is_static
from .._model import graph
from .._model.caches import counts_of_keys
from .._model.inputs.arrays import Array, Arrays
from .._model.inputs.vary import Extreme, other_shapes, values_like, with_extremes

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
    axes = {
        name: _labels(name, place.operands[name].shape, array) for name, array in arrays.items()
    }
    usual = {name: _labels(name, each.usual, arrays[name]) for name, each in place.operands.items()}
    if place.constants and not graph.is_standard(place.node):
        # Some of onnxruntime's own kernels take any width, and read past their weights.
        for name in (name for name, array in arrays.items() if array.dtype.kind == "f"):
            axes[name][-1:] = [None] if axes[name] else []
    if is_inverse_of_real(place.node) and (own := axes.get(place.node.input[0])):
        own[1:] = [None] * len(own[1:])  # With other bins the CPU may hang, or write astray.
    is_free = any(label is not None for labels in axes.values() for label in labels)
    extremes = [each for each in extremes if is_free or each is not Extreme.EMPTY]
    ordinary = [None] * (_FREE_DRAWS if is_free else _FIXED_DRAWS)
    floats = [
        name for name, array in arrays.items() if array.dtype.kind == "f" and op not in _SIZED
    ]
    data = [] if op in _ALL_SIZES else [n for n in arrays if n in (*place.node.input[:1], *floats)]
    kinds = [*ordinary[:_FEWEST_DRAWS], *extremes, *ordinary[_FEWEST_DRAWS:], *extremes]
    for number, extreme in enumerate(kinds):
        # Where the graph proves little, few draws fit unless they keep to what it declares.
        labels = axes if number % 2 else {name: _agreed(axes[name], usual[name]) for name in axes}
        shapes = other_shapes(arrays, labels, random, empty=extreme is Extreme.EMPTY)
        window = graph.attribute(place.node, "local_window_size", 0)
        if is_long := window > 0 and not number:  # Runtimes count a window differently.
            shapes = {name: [*array.shape] for name, array in arrays.items()}
            for name in shapes.keys() & _pasts(place.node):
                shapes[name][2] = window + 2
        if (size := sum(map(math.prod, shapes.values()))) > room and number >= _FEWEST_DRAWS:
            continue
        room = max(room - size, _MOST_ELEMENTS // _FREE_DRAWS)
        drawn = {name: values_like(arrays[name], shape, random) for name, shape in shapes.items()}
        drawn = with_extremes(drawn, data, extreme, random) if extreme else drawn
        drawn |= _counts_that_fit(place.node, drawn, random, is_long)
        # An empty past is that of any prompt.
        filled = all(a.size for n, a in drawn.items() if n not in _pasts(place.node))
        yield Draw(drawn, extreme if filled else Extreme.EMPTY)


def _agreed(proved: Sequence[Hashable], usual: Sequence[Hashable]) -> list[Hashable]:
    return [own and other for own, other in zip(proved, usual, strict=True)]


def _pasts(node: NodeProto) -> list[str]:
    return [*node.input[3:5]] if counts_of_keys(node) else []


def _counts_that_fit(
    node: NodeProto, drawn: Arrays, random: np.random.Generator, is_full: bool
) -> Arrays:
    """Draw how many keys a GroupQueryAttention has, which its cache must have room for."""
    if not (names := counts_of_keys(node)) or node.input[0] not in drawn:
        return {}
    (batch, length, *_), (lengths, total) = (
        drawn[node.input[0]].shape,
        map(drawn.__getitem__, names),
    )
    room = min((drawn[name].shape[2] for name in _pasts(node) if name in drawn), default=0)
    earlier = int(random.integers(room + 1)) if random.random() < 0.5 else room
    earlier = room if is_full else earlier if 1 in (batch, length) else 0
    each = random.integers(0, earlier + 1, [batch]) if length == 1 else np.full([batch], earlier)
    each[:1] = earlier
    counts = (each + length - 1).reshape(batch, *[1][: lengths.ndim - 1]).astype(lengths.dtype)
    return dict(zip(names, (counts, np.full_like(total, earlier + length)), strict=True))


def _labels(name: str, shape: Shape | None, array: Array) -> list[Hashable]:
    """Give each free axis a label, which two axes share if they have one name in `shape`."""
    sizes = shape if shape and len(shape) == array.ndim else (None,) * array.ndim
    return [None if isinstance(n, int) else n or (name, axis) for axis, n in enumerate(sizes)]
