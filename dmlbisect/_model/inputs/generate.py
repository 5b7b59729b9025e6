"""Generates the inputs that the user did not give."""

import difflib
import math
import re
from collections.abc import Sequence
from typing import TypeGuard

import numpy as np

from ..._util.errors import InputError
from ..._util.text import listed
from ..model import Input, Model
from .arrays import Array, Arrays
from .bind import fits, require_feedable
from .formats import ByteBudget
from .resize import free_sizes

Shape = tuple[int, ...]
Shapes = dict[str, Shape]  # The key names a dimension or a whole input.
_USUAL_SIZES = (("batch|^[nb]$", 1), ("channel|^c$", 3), ("height|width|^[hw]$", 64))
_OTHER_SIZE = 16
_TOKENS = 100  # This is the vocabulary size if the model does not show one.


def generate(model: Model, specs: Sequence[str], seed: int, given: Arrays) -> tuple[Arrays, str]:
    """Return the inputs that are not `given`, and a note that says what they are."""
    required = [w for w in model.inputs if not w.optional and w.name not in given]
    asked = _parse(specs, required) if required or not given else {}
    sizes = {name: size[0] for name, size in asked.items()}
    for name, size in free_sizes(model, given).items():
        if sizes.setdefault(name, size) != size:
            conflict = f"--shape {name}={sizes[name]} conflicts with the size {size} in --inputs"
            raise InputError(f"{conflict}.\nLeave out that --shape.")
    for wanted in (wanted for wanted in required if wanted.name in asked):
        if len(whole := asked[wanted.name]) == len(wanted.shape or ()):
            sizes |= {d: n for d, n in zip(wanted.shape or (), whole, strict=True) if _is_named(d)}
    shapes = {wanted.name: _shape(wanted, asked, sizes) for wanted in required}
    random, budget, arrays = np.random.default_rng(seed), ByteBudget(), {}
    every = [*shapes.values(), *(array.shape for array in given.values())]
    longest = max((shape[-1] for shape in every if len(shape) > 1), default=1)
    for wanted in required:
        budget.take(8 * math.prod(shapes[wanted.name]), wanted.name)
        values = _values(wanted, shapes[wanted.name], random, model.table_sizes, longest)
        arrays[wanted.name] = np.asarray(values).astype(require_feedable(wanted))
    made = listed(f"{name!r} {list(shape)}" for name, shape in list(shapes.items())[:8])
    return arrays, (
        f"The inputs {'that --inputs lacks ' * bool(given)}were generated from seed {seed}: "
        f"{made}{', and more' * (len(shapes) > 8)}. "
        "A fault that takes real data will not show on them."
    )


def _is_named(dim: int | str) -> TypeGuard[str]:
    return isinstance(dim, str) and dim != "?"


def _parse(specs: Sequence[str], inputs: Sequence[Input]) -> Shapes:
    dims = [dim for wanted in inputs for dim in wanted.shape or () if _is_named(dim)]
    dims += [term.strip() for dim in dims for term in dim.split("+") if not term.strip().isdigit()]
    whole, found = [wanted.name for wanted in inputs], {}
    for spec in specs:
        name, _, text = spec.rpartition("=")
        numbers = re.split(r"\s*[x,]\s*", text.strip("[]() "))
        if not name or not all(re.fullmatch(r"[0-9]{1,10}", number) for number in numbers):
            raise InputError(
                f"--shape {spec!r} is not understood.\n"
                "Write it as batch=4, or for a whole input as image=1x3x224x224."
            )
        if name not in whole and (name not in dims or len(numbers) > 1):
            near = difflib.get_close_matches(name, [*dims, *whole], 1, 0)
            raise InputError(
                f"--shape {spec}: the model has no such dimension or input"
                f"{''.join(f' (is it {n!r}?)' for n in near)}.\n"
                f"It takes {', '.join(map(str, inputs))}."
            )
        found[name] = tuple(map(int, numbers))
    return found


def _shape(wanted: Input, asked: Shapes, sizes: dict[str, int]) -> Shape:
    declared, whole = wanted.shape, asked.get(wanted.name)
    if whole and not (wanted.name in (declared or ()) and len(whole) == 1):
        if declared is not None and not fits(whole, declared):
            raise InputError(f"--shape {wanted.name} does not fit {wanted}.\nChange the shape.")
        return whole
    if declared is None:
        raise InputError(
            f"The model gives no shape for {wanted.name!r}.\n"
            f"Give one, as in --shape {wanted.name}=1x3x224x224, or give --inputs."
        )
    return tuple(_size(dim, axis, len(declared), sizes) for axis, dim in enumerate(declared))


def _size(dim: int | str, axis: int, rank: int, sizes: dict[str, int]) -> int:
    if isinstance(dim, int) or dim.isdecimal():
        return int(dim)
    if dim in sizes:
        return sizes[dim]
    if "+" in dim:  # as in "past_sequence_length + 1"
        return sum(_size(term.strip(), axis, rank, sizes) for term in dim.split("+"))
    usual = (size for sign, size in _USUAL_SIZES if re.search(sign, dim.lower()))
    size = next(usual, 1 if axis == 0 and rank > 1 else _OTHER_SIZE)
    return sizes.setdefault(dim, size) if _is_named(dim) else size


def _values(
    wanted: Input, shape: Shape, random: np.random.Generator, tables: dict[str, int], longest: int
) -> Array:
    name, kind = wanted.name.lower(), np.dtype(require_feedable(wanted)).kind
    if kind == "U":
        return np.char.add("word", random.integers(0, _TOKENS, shape).astype(str))
    if "mask" in name:
        return np.ones(shape)
    if kind == "f":
        # An input of only a few floats is usually a scale, which has to be positive.
        small = math.prod(shape) <= 4
        return random.uniform(0.5, 1, shape) if small else random.normal(size=shape)
    if kind == "b":
        return random.integers(0, 2, shape) * (math.prod(shape) > 1)
    if re.search("token_type|segment", name):
        return np.zeros(shape)
    if "position" in name and shape:
        return np.broadcast_to(np.arange(shape[-1]) % tables.get(wanted.name, 2**31), shape)
    if re.search("length|lens?$|(^|_)lens?_", name):
        return np.full(shape, longest)
    if wanted.name in tables or re.search("ids?$|token", name):
        return random.integers(0, tables.get(wanted.name) or _TOKENS, shape)
    if np.dtype(str(wanted.dtype)).itemsize == 1:  # These are pixels or quantised values.
        return random.integers(0, 256, shape)
    return random.integers(0, 2, shape) if math.prod(shape) > 4 else np.ones(shape)
