"""Generates the inputs that the user did not give."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from ..._util import InputError, listed
from ..model import Input, Model
from ..needs import Needs
from .arrays import Array, Arrays, as_sequence, is_given
from .bind import require_feedable
from .convert import held_as
from .formats import ByteBudget
from .resize import free_sizes
from .shapes import Shape, Shapes, is_named, parse_shapes, sizes_in, whole_shape
from .sizes import guessed_size

_TOKENS = 100  # This is the vocabulary size if the model does not show one.
_SAMPLE_RATE = 16000
_ITEMS = 2  # in a sequence


def generate(
    model: Model,
    specs: Sequence[str],
    seed: int,
    given: Arrays,
    fixed: Mapping[str, int] | None = None,
    rung: int = 0,
) -> tuple[Arrays, str]:
    """Return the inputs that are not `given`, and a note that says what they are.

    The session's `fixed` sizes hold where nothing else gives one. Any other is guessed, by `rung`.
    """
    needed = [wanted for wanted in model.inputs if not wanted.optional]
    required = [wanted for wanted in needed if not is_given(wanted.name, given)]
    asked = parse_shapes(specs, needed) if required or not given else {}
    sizes = sizes_in(asked, needed)
    for name, size in free_sizes(model, given).items():
        if sizes.setdefault(name, size) != size:
            conflict = f"--shape {name}={sizes[name]} conflicts with the size {size} in --inputs"
            raise InputError(f"{conflict}.\nLeave out that --shape.")
    sizes = {**(fixed or {}), **sizes}
    for wanted in required:
        require_feedable(wanted)
    shapes = {w.name: _shape(w, asked, sizes, model.needs[w.name], rung) for w in required}
    random, budget, arrays = np.random.default_rng(seed), ByteBudget(), Arrays()
    every = [*shapes.values(), *(array.shape for array in given.values())]
    longest = max((shape[-1] for shape in every if len(shape) > 1), default=1)
    for wanted in required:
        shape, dtype, items = shapes[wanted.name], require_feedable(wanted), []
        for _ in range(_ITEMS if wanted.sequence else 1):
            budget.take(8 * math.prod(shape), wanted.name)
            items.append(held_as(_values(wanted, shape, random, model.table_sizes, longest), dtype))
        arrays |= as_sequence(wanted.name, items) if wanted.sequence else {wanted.name: items[0]}
    made = listed(f"{name!r} {list(shape)}" for name, shape in list(shapes.items())[:8])
    return arrays, (
        f"The inputs {'that --inputs lacks ' if given else ''}were generated from seed {seed}: "
        f"{made}{', and more' if len(shapes) > 8 else ''}. "
        "A fault that takes real data will not show on them."
    )


def _shape(wanted: Input, asked: Shapes, sizes: dict[str, int], needs: Needs, rung: int) -> Shape:
    declared = wanted.shape
    if whole := whole_shape(wanted, asked):
        return whole
    if declared is None:
        raise InputError(
            f"The model gives no shape for {wanted.name!r}.\n"
            f"Give one, as in --shape {wanted.name}=1x3x224x224, or give --inputs."
        )

    def size_of(dim: int | str, axis: int) -> int:
        if isinstance(dim, int) or dim.isdecimal():
            return int(dim)
        if dim in sizes:
            return sizes[dim]
        if "+" in dim:  # as in "past_sequence_length + 1"
            return sum(size_of(term.strip(), axis) for term in dim.split("+"))
        size = guessed_size(wanted, axis, dim, needs, rung)
        return sizes.setdefault(dim, size) if is_named(dim) else size

    return tuple(size_of(dim, axis) for axis, dim in enumerate(declared))


def _values(
    wanted: Input, shape: Shape, random: np.random.Generator, tables: dict[str, int], longest: int
) -> Array:
    name, kind = wanted.name.lower(), held_as(0, require_feedable(wanted)).dtype.kind
    if kind == "U":
        return np.char.add("word", random.integers(0, _TOKENS, shape).astype(str))
    if "mask" in name:
        return np.ones(shape)
    if re.fullmatch(r"sr|sampl(e|ing)_?rate", name):
        return np.full(shape, _SAMPLE_RATE)
    if kind == "f":
        # An input of only a few floats is usually a scale, which has to be positive.
        if math.prod(shape) <= 4:
            return random.uniform(0.5, 1, shape)
        # A voice is a vector of about unit length. A long one draws a few words out to minutes.
        is_voice = re.search("style|speaker|spk|voice", name) and math.prod(shape) == shape[-1]
        return random.normal(size=shape) / (math.sqrt(shape[-1]) if is_voice else 1)
    if kind == "b":
        bits = random.integers(0, 2, shape)
        return bits if math.prod(shape) > 1 else np.zeros_like(bits)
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
