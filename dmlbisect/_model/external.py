"""Tensors whose data is in a file: finding those files, and moving data in and out."""

import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from onnx import TensorProto, helper
from onnx.external_data_helper import uses_external_data

from .._util.errors import InputError
from .._util.impostors import impostor
from .._util.paths import usable

_PIECE = 1 << 22
_AGAIN = "Save the model again with its weights beside it."


def weight_files(model: Path, tensors: Iterable[TensorProto]) -> list[Path]:
    """The other files that a model needs. Each is whole, and lies in the model's folder."""
    needed: dict[str, int] = {}
    for tensor in filter(uses_external_data, tensors):
        try:
            name, offset, length = _place(tensor)
        except (KeyError, ValueError):
            raise InputError(f"{model} gives no place for {tensor.name!r}.\n{_AGAIN}") from None
        needed[name] = max(offset + length, needed.get(name, 0))
    needed.pop(model.name, None)
    return sorted({_checked(model, name, end) for name, end in needed.items()})


def _checked(model: Path, name: str, end: int) -> Path:
    place, folder = PureWindowsPath(name), model.parent.resolve()
    file = usable(folder.joinpath(*place.parts))
    # A model hub's cache keeps each file as a link into one other folder, the model included.
    homes = [_plain(folder), _plain(model).parent]
    escapes = place.anchor or ".." in place.parts or "\0" in name
    if escapes or not any(map(_plain(file).is_relative_to, homes)):
        raise InputError(f"{model} names weights outside its folder: {name!r}.\n{_AGAIN}")
    if not file.is_file() or file.stat().st_size < end:
        what, advice = (file.is_file() and impostor(file)) or ("missing or cut short", "")
        raise InputError(
            f"{file}, with the weights of {model}, is {what}.\n{advice or 'Copy it whole.'}"
        )
    return file


def _plain(path: Path) -> Path:
    """Without links, and spelt in one way whatever its length."""
    return usable(path.resolve(), room=1000)


def _place(tensor: TensorProto) -> tuple[str, int, int]:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    offset, length = (int(entries.get(key) or 0) for key in ("offset", "length"))
    if min(offset, length) < 0:
        raise ValueError("a negative place")
    if not length:
        kind = helper.tensor_dtype_to_np_dtype(tensor.data_type)
        bits = re.search(r"(?:int|float)(\d+)", kind.name)  # some are under a byte
        length = -(-math.prod(tensor.dims) * (int(bits[1]) if bits else 8 * kind.itemsize) // 8)
    return entries["location"], offset, length


def pieces_of(tensor: TensorProto, folder: Path) -> Iterator[bytes]:
    """onnx's own reader refuses links, and reads a tensor whole."""
    name, offset, length = _place(tensor)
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
    """Appends `data` to `file`, which the model knows as `name`, and makes it the tensor's."""
    file.write(bytes(-file.tell() % 64))
    offset = file.tell()
    file.writelines(data)
    tensor.ClearField("raw_data")
    tensor.ClearField("external_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": name, "offset": offset, "length": file.tell() - offset}.items():
        tensor.external_data.add(key=key, value=str(value))


def is_large(tensor: TensorProto, larger_than: int) -> bool:
    return uses_external_data(tensor) and _place(tensor)[2] > larger_than
