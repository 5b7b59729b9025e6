"""The type of one set of inputs, and helpers for NumPy's file formats."""

import io
import re
import zipfile
from collections.abc import Mapping, Sequence
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]
HOW_TO_SAVE = 'numpy.savez("inputs.npz", **feed), where feed is what you pass to session.run'


def as_sequence(name: str, items: Sequence[Array]) -> Arrays:
    """Return the arrays that stand for a sequence, named as the worker expects them."""
    named = {f"{name}[{number}]": item for number, item in enumerate(items)}
    return {**named, f"{name}.length": np.array(len(items), np.int64)}


def owner_of(key: str) -> str:
    """Return the sequence that an array of this name would be part of."""
    return re.sub(r"(\[\d+\]|\.length)$", "", key)


def is_given(name: str, arrays: Mapping[str, object]) -> bool:
    return any(key in arrays for key in (name, f"{name}.length", f"{name}[0]"))


def npz_bytes(arrays: Mapping[str, Array]) -> bytes:
    """Return an .npz file. Unlike numpy.savez, this takes any name and is reproducible."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            large = array.nbytes > 1 << 30
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=large) as member:
                npy.write_array(member, array, allow_pickle=False)
    return buffer.getvalue()


def npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Read an .npy header, and return the shape, whether the order is Fortran's, and the type."""
    first = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
