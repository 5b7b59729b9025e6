"""Reads --shape."""

import difflib
import re
from collections.abc import Iterable, Sequence
from typing import TypeGuard

from ..._util import InputError
from ..model import Input

Shape = tuple[int, ...]
Shapes = dict[str, Shape]  # The key names a dimension or a whole input.


def is_named(dim: int | str) -> TypeGuard[str]:
    return isinstance(dim, str) and dim != "?"


def dimensions_of(inputs: Iterable[Input]) -> list[str]:
    """Return the named dimensions, and the terms of those that are sums."""
    dims = [dim for wanted in inputs for dim in wanted.shape or () if is_named(dim)]
    terms = (term.strip() for dim in dims for term in dim.split("+"))
    return [*dims, *(term for term in terms if not term.isdigit())]


def parse_shapes(specs: Sequence[str], inputs: Sequence[Input]) -> Shapes:
    dims, whole, found = dimensions_of(inputs), [wanted.name for wanted in inputs], {}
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


def specs_about(specs: Sequence[str], inputs: Sequence[Input]) -> list[str]:
    """Return those of the specs that name one of the inputs, or one of their dimensions."""
    names = {*dimensions_of(inputs), *(wanted.name for wanted in inputs)}
    return [spec for spec in specs if spec.rpartition("=")[0] in names]


def sizes_in(asked: Shapes, inputs: Iterable[Input]) -> dict[str, int]:
    """Return the size of each dimension that is named, or is part of an input that is."""
    sizes = {name: size[0] for name, size in asked.items()}
    for wanted in (wanted for wanted in inputs if wanted.name in asked):
        if len(whole := asked[wanted.name]) == len(wanted.shape or ()):
            sizes |= {d: n for d, n in zip(wanted.shape or (), whole, strict=True) if is_named(d)}
    return sizes


def whole_shape(wanted: Input, asked: Shapes) -> Shape | None:
    """Return the shape that is given for the whole input, which has to fit it."""
    declared, whole = wanted.shape, asked.get(wanted.name)
    if not whole or (wanted.name in (declared or ()) and len(whole) == 1):
        return None
    if declared is not None and not fits(whole, declared):
        raise InputError(f"--shape {wanted.name} does not fit {wanted}.\nChange the shape.")
    return whole


def fits(shape: Shape, wanted: tuple[int | str, ...]) -> bool:
    pairs = zip(shape, wanted, strict=False)
    return len(shape) == len(wanted) and all(isinstance(w, str) or w == n for n, w in pairs)
