"""Resizes the user's inputs along one free dimension."""

import numpy as np

from ..._util import InputError, listed
from ..model import Model
from ..perturb import perturbed
from .arrays import Array, Arrays

_VARIATION = 0.25


def free_sizes(model: Model, arrays: Arrays) -> dict[str, int]:
    """Return the size that each named dimension has in `arrays`."""
    return {
        name: size
        for wanted in model.inputs
        if wanted.name in arrays
        for name, size in zip(wanted.shape or (), arrays[wanted.name].shape, strict=False)
        if isinstance(name, str) and name != "?"
    }


def size_of(model: Model, arrays: Arrays, name: str) -> int:
    sizes = free_sizes(model, arrays)
    if sizes.get(name):
        return sizes[name]
    if name in sizes:
        raise InputError(f"{name!r} is 0 in the inputs.\nGive inputs that have values to repeat.")
    advice = "Export the model with a named dynamic axis, since it has none."
    if sizes:
        advice = f"Choose {listed(map(repr, sizes), 'or')}."
    raise InputError(f"No input has a free dimension named {name!r}.\n{advice}")


def resized(model: Model, arrays: Arrays, name: str, size: int) -> Arrays:
    found = dict(arrays)
    for wanted in (wanted for wanted in model.inputs if wanted.name in arrays):
        for axis in (axis for axis, dim in enumerate(wanted.shape or ()) if dim == name):
            found[wanted.name] = _along(found[wanted.name], axis, size)
    return found


def _along(array: Array, axis: int, size: int) -> Array:
    """Truncate or repeat rows. Repeated floats are perturbed, so that mixed-up rows show."""
    rows = np.moveaxis(array, axis, 0)
    more = perturbed(rows[np.arange(max(0, size - len(rows))) % len(rows)], _VARIATION, axis)
    return np.ascontiguousarray(np.moveaxis(np.concatenate([rows[:size], more]), 0, axis))
