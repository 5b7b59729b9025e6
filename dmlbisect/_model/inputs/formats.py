"""Reads one file of inputs, and tells its format from its contents rather than its name."""

import base64
import io
import json
import math
import zipfile
import zlib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import IO, Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.lib import format as npy
from onnx import SequenceProto, TensorProto, numpy_helper

from ..._util import InputError, limits
from ..._util.impostors import impostor, is_safetensors
from ..._util.text import once_each, one_line, size
from .arrays import HOW_TO_SAVE, Array, Arrays, npy_header
from .convert import BFLOAT16

UNNAMED = ""
_PARSE_ERRORS = (ValueError, TypeError, LookupError, EOFError, RuntimeError, zipfile.BadZipFile)
_SAFETENSORS = {"F": "f", "I": "i", "U": "u"}
_PICKLED = "it holds pickled objects, which are never loaded"
_UNPREPARED = {
    **dict.fromkeys((".wav", ".mp3", ".flac", ".ogg"), "a sound"),
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff"), "a picture"),
    **dict.fromkeys((".csv", ".tsv"), "a table"),
}
Unwanted = Callable[[Collection[str]], Collection[str]]


class ByteBudget:
    """Counts unpacked bytes of inputs, and refuses any past the limit."""

    def __init__(self) -> None:
        self._left = limits.INPUT_BYTES

    def take(self, count: int, what: object) -> None:
        self._left -= count
        if self._left < 0:
            raise InputError(
                f"With {what}, the inputs are over the limit of {size(limits.INPUT_BYTES)}.\n"
                "Give smaller or fewer inputs."
            )


def read_file(path: Path, budget: ByteBudget, unwanted: Unwanted = lambda _: ()) -> list[Arrays]:
    """Return the sets of inputs in a file. An array without a name gets the key `UNNAMED`.

    Those of an .npz file's arrays that are `unwanted` are not read, and are left empty.
    """
    kind = "file of inputs"
    try:
        if found := impostor(path):
            advice = found[1] if "pickle" not in found[0] else f"Save arrays with {HOW_TO_SAVE}."
            raise InputError(f"{path} is {found[0]}.\n{advice}")
        with path.open("rb") as file:
            start = file.read(4096)
        if start.startswith(b"PK"):
            kind = ".npz"
            return [_npz(path, budget, unwanted)]
        budget.take(path.stat().st_size, path)
        if start.startswith(npy.MAGIC_PREFIX):
            kind = ".npy"
            with path.open("rb") as file:
                return [{UNNAMED: _npy(file, path.stat().st_size)}]
        if is_safetensors(start):
            kind = "safetensors file"
            return [_safetensors(path)]
        if start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")[:1] in (b"[", b"{"):
            kind = "JSON file of inputs"
            return _json(path)
        if what := _UNPREPARED.get(path.suffix.lower()):
            raise InputError(
                f"{path} is {what}, which needs the model's own preprocessing to become a tensor."
                "\nRecord what your program feeds the model: dmlbisect capture -- your_script.py"
            )
        return [_tensor(path)]
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}.\nCheck permissions.") from None
    except (*_PARSE_ERRORS, zlib.error, OverflowError) as error:
        why = _PICKLED if "allow_pickle" in str(error) else one_line(str(error), 200)
        why = "it is nested too deeply" if isinstance(error, RecursionError) else why
        raise InputError(
            f"{path} is not a valid {kind} ({why}).\nSave plain arrays with {HOW_TO_SAVE}."
        ) from None


def read_sequence(path: Path, budget: ByteBudget) -> list[Array]:
    budget.take(path.stat().st_size, path)
    try:
        tensors = SequenceProto.FromString(path.read_bytes())
        if tensors.elem_type != SequenceProto.TENSOR:
            raise ValueError("it holds no tensors")
        return [_array(tensor) for tensor in tensors.tensor_values]
    except (DecodeError, *_PARSE_ERRORS):
        raise InputError(
            f"{path} is no ONNX sequence of tensors.\nSave its items as x[0], x[1] in an .npz."
        ) from None


def _npz(path: Path, budget: ByteBudget, unwanted: Unwanted) -> Arrays:
    """Read an .npz file. numpy.load would confuse the inputs "a" and "a.npy"."""
    with zipfile.ZipFile(path) as archive:
        members = {m.filename.removesuffix(".npy"): m for m in archive.infolist() if not m.is_dir()}
        arrays = dict.fromkeys(unwanted(members), np.empty(0))
        members = {name: member for name, member in members.items() if name not in arrays}
        budget.take(sum(member.file_size for member in members.values()), path)
        return arrays | {name: _npy(archive.open(m), m.file_size) for name, m in members.items()}


def _npy(file: IO[bytes], length: int) -> Array:
    """Read an .npy file, but check its size first, since NumPy allocates what the header asks."""
    shape, _, dtype = npy_header(file)
    if dtype.hasobject:
        raise ValueError(_PICKLED)
    if math.prod(shape) * dtype.itemsize > length:
        raise ValueError("an array is cut short")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _safetensors(path: Path) -> Arrays:
    import safetensors

    try:
        tensors = safetensors.deserialize(path.read_bytes())  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise ValueError(str(error)) from None

    def dtype(name: str) -> Any:
        if name == "BF16":
            return BFLOAT16
        return bool if name == "BOOL" else f"<{_SAFETENSORS[name[0]]}{int(name[1:]) // 8}"

    return {n: np.frombuffer(t["data"], dtype(t["dtype"])).reshape(t["shape"]) for n, t in tensors}


def _json(path: Path) -> list[Arrays]:
    """Read Polygraphy's list of feeds, in which an array may also be written as nested lists."""
    limits.require_within(path, limits.INPUT_JSON, f"Save them with {HOW_TO_SAVE}.")
    found = json.loads(path.read_bytes(), object_pairs_hook=once_each)
    sets = found if isinstance(found, list) else [found]
    if not sets or not all(isinstance(each, dict) for each in sets):
        raise ValueError("it has to hold an object of input names, or a list of those")
    if any("polygraphy_class" in each for each in sets):
        raise ValueError("it holds Polygraphy's outputs; give the file from --save-inputs")
    return [{name: _json_array(name, value) for name, value in each.items()} for each in sets]


def _json_array(name: str, value: Any) -> Array:
    if not isinstance(value, dict):
        leaves = np.array(value, object)
        kinds = {type(leaf) for leaf in leaves.flat}
        if not (kinds <= {int, float} or kinds in ({bool}, {str})):
            raise ValueError(f"{name!r} is ragged, or mixes kinds of values")
        return np.array(value, np.int64 if kinds == {int} else None)
    if "tensor" in value:
        raise ValueError(_PICKLED)
    if not isinstance(text := value.get("array"), str):
        raise ValueError(f"{name!r} is not an array")
    # Early releases of Polygraphy wrote an .npz, and the earliest encoded it as Latin-1.
    data = text.encode("latin-1") if text.startswith("PK") else base64.b64decode(text)
    if data.startswith(b"PK"):
        archive = zipfile.ZipFile(io.BytesIO(data))
        member = archive.infolist()[0]
        return _npy(archive.open(member), min(member.file_size, len(data)))
    return _npy(io.BytesIO(data), len(data))


def _tensor(path: Path) -> Arrays:
    try:
        tensor = TensorProto.FromString(path.read_bytes())
    except DecodeError:
        tensor = TensorProto()
    return {tensor.name: _array(tensor)}


def _array(tensor: TensorProto) -> Array:
    if not tensor.data_type or tensor.data_location == TensorProto.EXTERNAL:
        raise ValueError("it is no .npz, .npy, ONNX tensor, JSON or safetensors, nor named .bin")
    array = numpy_helper.to_array(tensor)
    return array.astype(str) if array.dtype == object else array
