"""Fits one set of arrays to the model's inputs, or says how they differ."""

import difflib
import itertools
import re
from collections.abc import Collection, Iterator

import numpy as np

from ..._util import InputError, listed_briefly
from ..._util.text import shortened
from ..model import Input, Model
from .arrays import HOW_TO_SAVE, Array, Arrays, as_sequence, is_given, owner_of
from .convert import Unconvertible, converted, type_name
from .shapes import fits

_FEEDABLE = re.compile(r"str|bool|u?int(8|16|32|64)|b?float(16|32|64)")


def bind(model: Model, where: str, given: Arrays) -> tuple[Arrays, list[str]]:
    """Return the given arrays as the model takes them, and a note on each change to them."""
    arrays, notes = _named(model, given)
    fitted: Arrays = {}
    if extra := extra_names(model, arrays):
        names = listed_briefly([repr(shortened(name, 80)) for name in extra])
        notes.append(f"The model has no input {names}, so that was left out.")
    unknown = [] if extra else list(_unknown_names(model, arrays))
    problems = [*unknown]
    for wanted in model.inputs:
        try:
            if wanted.sequence and is_given(wanted.name, arrays):
                items = [_fitted(wanted, item, notes) for item in _items(wanted.name, arrays)]
                fitted |= as_sequence(wanted.name, items)
            elif wanted.name in arrays:
                fitted[wanted.name] = _fitted(wanted, arrays[wanted.name], notes)
            elif not wanted.optional and (unknown or not given):
                raise Unconvertible("is missing")
        except Unconvertible as problem:
            problems.append(f"{wanted.name!r} {problem}")
    if not problems:
        return fitted, notes
    held = [Input(name, type_name(array), array.shape, False) for name, array in given.items()]
    taken = ", ".join(str(wanted) for wanted in model.inputs if not wanted.optional)
    raise InputError(
        f"{where} does not fit the model: {shortened('; '.join(problems), 1000)}.\n"
        f"  The model takes: {shortened(taken, 2000)}\n"
        f"  The file holds:  {shortened(', '.join(map(str, held)), 2000) or 'nothing'}\n"
        f"Save it again with {HOW_TO_SAVE}."
    )


def extra_names(model: Model, given: Collection[str]) -> list[str]:
    """Return the names that are no inputs, unless one of them may be a misspelt input."""
    present = dict.fromkeys(given)
    whole = all(is_given(wanted.name, present) for wanted in model.inputs if not wanted.optional)
    return _foreign(model, given) if whole else []


def _foreign(model: Model, given: Collection[str]) -> list[str]:
    names = {form for w in model.inputs for form in (w.name, w.name.replace("\\", "/"))}
    sequences = {wanted.name for wanted in model.inputs if wanted.sequence}
    return [name for name in given if name not in names and owner_of(name) not in sequences]


def _items(name: str, arrays: Arrays) -> list[Array]:
    """Return a sequence's items. numpy.savez stacks a list of arrays into one."""
    keys = itertools.takewhile(arrays.__contains__, (f"{name}[{n}]" for n in itertools.count()))
    items = [arrays[key] for key in keys]
    numbered = sum(owner_of(key) == name and key.endswith("]") for key in arrays)
    if name in arrays and not numbered and arrays[name].ndim:
        return [np.asarray(item) for item in arrays[name]]
    length = arrays.get(f"{name}.length", len(items))
    if name in arrays or numbered != len(items) or not np.array_equal(length, len(items)):
        raise Unconvertible(f"is a sequence, so it takes {name}[0], {name}[1] and so on, no gaps")
    return items


def require_feedable(wanted: Input) -> str:
    if wanted.dtype is None or not _FEEDABLE.fullmatch(wanted.dtype):
        raise InputError(
            f"The input {wanted.name!r} is {wanted.dtype or 'not a tensor'}, which can't be fed.\n"
            "Export the model so that it takes tensors or sequences, or give your own --command."
        )
    return wanted.dtype


def _named(model: Model, given: Arrays) -> tuple[Arrays, list[str]]:
    names = [wanted.name for wanted in model.inputs]
    required = [wanted.name for wanted in model.inputs if not wanted.optional]
    places = [f"arr_{number}" for number in range(len(required))]
    if given and set(given) == set(places) and not set(given) & set(names):
        order = ", ".join(required)
        note = f"The arrays have no names, and were taken in the model's order: {order}."
        return {name: given[place] for name, place in zip(required, places, strict=True)}, [note]
    # On Windows, zipfile turns each backslash in a name into a slash.
    meant = {name.replace("\\", "/"): name for name in names} | {name: name for name in names}
    return {meant.get(name, name): array for name, array in given.items()}, []


def _unknown_names(model: Model, arrays: Arrays) -> Iterator[str]:
    names = [wanted.name for wanted in model.inputs]
    free = [w.name for w in model.inputs if w.name not in arrays and not w.optional] or names
    for name in _foreign(model, arrays)[:20]:
        near = difflib.get_close_matches(name, free, 1, 0)
        yield f"the model has no input {name!r}" + "".join(f" (is it {n!r}?)" for n in near)


def _fitted(wanted: Input, given: Array, notes: list[str]) -> Array:
    array, shape = converted(given, require_feedable(wanted)), wanted.shape
    if (was := type_name(given)) != wanted.dtype:
        notes.append(f"The input {wanted.name!r} was converted from {was} to {wanted.dtype}.")
    if shape is None:
        return array
    if {array.ndim, len(shape)} == {0, 1} and array.size == 1 and fits((1,) * len(shape), shape):
        notes.append(f"The one value of {wanted.name!r} was given the shape {[1] * len(shape)}.")
        return array.reshape((1,) * len(shape))
    if not fits(array.shape, shape):
        raise Unconvertible(f"has shape {list(array.shape)}, not {list(shape)}")
    return array
