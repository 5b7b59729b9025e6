"""Finds the files of a model's external tensors, and moves tensor data to and from files."""

import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from onnx import TensorProto, helper
from onnx.external_data_helper import uses_external_data

from .._util import InputError
from .._util.impostors import impostor
from .._util.paths import usable

_PIECE = 1 << 22
_AGAIN = "Save the model again with its weights beside it."


def weight_files(model: Path, tensors: Iterable[TensorProto]) -> list[Path]:
    """Return the model's weight files, and refuse any that is truncated or outside its folder."""
    needed: dict[str, int] = {}
    for tensor in filter(uses_external_data, tensors):
        try:
            name, offset, length = _location(tensor)
        except (KeyError, ValueError):
            raise InputError(f"{model} has no location for {tensor.name!r}.\n{_AGAIN}") from None
        needed[name] = max(offset + length, needed.get(name, 0))
    needed.pop(model.name, None)
    return sorted({_checked(model, name, end) for name, end in needed.items()})


def _checked(model: Path, name: str, end: int) -> Path:
    place, folder = PureWindowsPath(name), model.parent.resolve()
    file = usable(folder.joinpath(*place.parts))
    # A model hub's cache keeps each file as a link into one other folder, the model included.
    allowed = [_canonical(folder), _canonical(model).parent]
    escapes = place.anchor or ".." in place.parts or "\0" in name
    if escapes or not any(map(_canonical(file).is_relative_to, allowed)):
        raise InputError(f"{model} names weights outside its folder: {name!r}.\n{_AGAIN}")
    if not file.is_file() or file.stat().st_size < end:
        what, advice = (file.is_file() and impostor(file)) or ("missing or cut short", "")
        advice = advice or "Copy the whole file again."
        raise InputError(f"{file}, which holds the weights of {model}, is {what}.\n{advice}")
    return file


def _canonical(path: Path) -> Path:
    """Resolve links, and spell the path the same way whatever its length."""
    return usable(path.resolve(), room=1000)


def _location(tensor: TensorProto) -> tuple[str, int, int]:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    offset, length = (int(entries.get(key) or 0) for key in ("offset", "length"))
    if min(offset, length) < 0:
        raise ValueError("the offset or the length is negative")
    if not length:
        kind = helper.tensor_dtype_to_np_dtype(tensor.data_type)
        bits = re.search(r"(?:int|float)(\d+)", kind.name)  # Some types take under a byte.
        length = -(-math.prod(tensor.dims) * (int(bits[1]) if bits else 8 * kind.itemsize) // 8)
    return entries["location"], offset, length


def pieces_of(tensor: TensorProto, folder: Path) -> Iterator[bytes]:
    """Yield a tensor's data in pieces. onnx's own reader refuses links, and reads it whole."""
    name, offset, length = _location(tensor)
    with usable(folder.joinpath(*PureWindowsPath(name).parts)).open("rb") as file:
        file.seek(offset)
        for start in range(0, length, _PIECE):
            yield file.read(min(_PIECE, length - start))


def bring_in(tensor: TensorProto, folder: Path) -> None:
    if uses_external_data(tensor):
        tensor.raw_data = b"".join(pieces_of(tensor, folder))
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")


def send_out(tensor: TensorProto, data: Iterable[bytes], file: BinaryIO, name: str) -> None:
    """Append `data` to `file`, and point the tensor at it under the file name `name`."""
    file.write(bytes(-file.tell() % 64))
    offset = file.tell()
    file.writelines(data)
    tensor.ClearField("raw_data")
    tensor.ClearField("external_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": name, "offset": offset, "length": file.tell() - offset}.items():
        tensor.external_data.add(key=key, value=str(value))


def is_large(tensor: TensorProto, larger_than: int) -> bool:
    return uses_external_data(tensor) and _location(tensor)[2] > larger_than
