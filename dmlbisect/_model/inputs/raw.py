"""Reads raw dumps, which hold a tensor's bytes and neither its type nor its shape."""

import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from ..._util import InputError, listed
from ..._util.impostors import is_web_page
from ..model import Input
from .arrays import Array
from .bind import require_feedable
from .convert import BFLOAT16
from .formats import ByteBudget, read_file
from .shapes import Shapes, is_named, whole_shape

SUFFIXES = (".bin", ".raw")


def is_raw(path: Path) -> bool:
    """Tell whether a file is a raw dump: it has such a suffix, and is not surely another format."""
    if path.suffix.lower() not in SUFFIXES or not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(256)
    if start.startswith((npy.MAGIC_PREFIX, b"PK\3\4", b"version https://")) or is_web_page(start):
        return False
    with suppress(InputError):
        read_file(path, ByteBudget())
        return False
    return True


def read_raw(path: Path, wanted: Input, asked: Shapes, sizes: Mapping[str, int]) -> Array:
    """Read a dump. Its size gives one dimension that neither --shape nor `sizes` does."""
    if wanted.sequence or (name := require_feedable(wanted)) == "str":
        raise InputError(f"A raw dump can't hold the input {wanted}.\nGive it as JSON.")
    dtype, length = np.dtype(BFLOAT16 if name == "bfloat16" else name), path.stat().st_size
    dims = dims_of(wanted, asked, sizes)
    if len(free := [dim for dim in dims or () if isinstance(dim, str)]) > 1 or dims is None:
        which = f"the sizes of {listed(free)}" if free else "the shape"
        example = "x".join(str(dim) if isinstance(dim, int) else "N" for dim in dims or "NN")
        raise InputError(
            f"{path} is a raw dump, which does not tell {which} in {wanted}.\n"
            f"Give the whole shape, as in --shape {wanted.name}={example}."
        )
    step = dtype.itemsize * math.prod(dim for dim in dims if isinstance(dim, int))
    if (length % step if free and step else length - step) or (free and not length):
        raise InputError(
            f"{path} has {length} bytes, and {wanted.name!r} as {name}{list(dims)} takes "
            f"{'a multiple of ' if free else ''}{step}.\n"
            f"Write the tensor's own {name} elements and nothing else, or correct --shape."
        )
    data = np.fromfile(path, np.uint8)
    if name == "bool" and data.max(initial=0) > 1:
        raise InputError(f"{path} holds bytes above 1.\nWrite each bool as one byte, 0 or 1.")
    return data.view(dtype).reshape([dim if isinstance(dim, int) else -1 for dim in dims])


def dims_of(wanted: Input, asked: Shapes, sizes: Mapping[str, int]) -> tuple[int | str, ...] | None:
    if (whole := whole_shape(wanted, asked)) or wanted.shape is None:
        return whole
    return tuple(sizes.get(dim, dim) if is_named(dim) else dim for dim in wanted.shape)
