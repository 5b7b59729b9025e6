"""Reads an .npz file, and checks it against the model's inputs."""

import difflib
import io
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.lib.format import read_array, write_array
from numpy.typing import NDArray

from .._core.errors import InputError
from .model import Input, Model

Arrays = dict[str, NDArray[Any]]
_HOW = 'numpy.savez("inputs.npz", **feed), where feed is what you pass to session.run'


def read_inputs(model: Model, paths: tuple[Path, ...]) -> list[Arrays]:
    """One set of inputs for each file."""
    required = [wanted for wanted in model.inputs if not wanted.optional]
    if not paths and required:
        raise InputError(
            f"The model needs inputs: {', '.join(map(str, required))}.\n"
            f"Save them with {_HOW}, and give --inputs inputs.npz."
        )
    return [_bind(model, path, _load(path)) for path in paths] or [{}]


def npz_bytes(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """Unlike numpy.savez, this takes any name, and gives the same bytes each time."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            large = array.nbytes > 1 << 30
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=large) as member:
                write_array(member, array, allow_pickle=False)
    return buffer.getvalue()


def _load(path: Path) -> Arrays:
    if not path.is_file():
        raise InputError(f"There is no inputs file at {path}.\nSave one with {_HOW}.")
    try:
        with zipfile.ZipFile(path) as archive:
            # Not numpy.load, which would read an input "a.npy" for one named "a".
            members = {
                name.removesuffix(".npy"): read_array(archive.open(name), allow_pickle=False)
                for name in archive.namelist()
            }
    except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        pickled = "allow_pickle" in str(error)
        cause = (
            "holds pickled objects, which are never loaded" if pickled else "is not a whole .npz"
        )
        raise InputError(f"{path} {cause}.\nSave plain arrays with {_HOW}.") from None
    return {n: a.astype(a.dtype.newbyteorder("="), order="C") for n, a in members.items()}


def _bind(model: Model, path: Path, arrays: Arrays) -> Arrays:
    names = [wanted.name for wanted in model.inputs]
    # On Windows, zipfile turns each backslash in a name into a slash.
    meant = {name.replace("\\", "/"): name for name in names} | {name: name for name in names}
    arrays = {meant.get(name, name): array for name, array in arrays.items()}
    problems = [_problem(wanted, arrays.get(wanted.name)) for wanted in model.inputs]
    for name in (name for name in arrays if name not in names):
        near = difflib.get_close_matches(name, [n for n in names if n not in arrays], 1, 0)
        problems.append(
            f"the model has no input {name!r}" + "".join(f" (is it {n!r}?)" for n in near)
        )
    if not any(problems):
        return arrays
    given = [Input(name, _type(array), array.shape, False) for name, array in arrays.items()]
    raise InputError(
        f"{path} does not fit the model: {'; '.join(filter(None, problems))}.\n"
        f"  The model takes: {', '.join(str(i) for i in model.inputs if not i.optional)}\n"
        f"  The file holds:  {', '.join(map(str, given)) or 'nothing'}\n"
        f"Save it again with {_HOW}."
    )


def _problem(wanted: Input, array: NDArray[Any] | None) -> str:
    if array is None:
        return "" if wanted.optional else f"the input {wanted.name!r} is missing"
    if wanted.dtype is None:
        return f"{wanted.name!r} is no tensor, and only tensors can be fed"
    if _type(array) != wanted.dtype:
        return f"{wanted.name!r} has type {_type(array)}, and needs .astype({wanted.dtype!r})"
    if wanted.shape is not None and (
        array.ndim != len(wanted.shape)
        or any(
            isinstance(w, int) and w != n for w, n in zip(wanted.shape, array.shape, strict=True)
        )
    ):
        return f"{wanted.name!r} has shape {list(array.shape)}, not {list(wanted.shape)}"
    return ""


def _type(array: NDArray[Any]) -> str:
    return "str" if array.dtype.kind == "U" else array.dtype.name
