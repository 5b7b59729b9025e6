"""Reads a model without its large tensors. onnx can't, so this walks protobuf's wire format."""

from pathlib import Path
from typing import Any, BinaryIO

from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto

Descriptor = Any  # Each build of protobuf has its own descriptor class.
LARGE = 1 << 16
_DEEPEST = 100  # This is protobuf's own limit on nesting.
_VARINT, _BYTES, _WIDTHS = 0, 2, {1: 8, 5: 4}
_HEAD = 20  # A field starts with two numbers of up to ten bytes.
_DATA = ("raw_data", "float_data", "double_data")  # Packed floats have the same bytes as raw data.
_EXTERNAL = TensorProto(data_location=TensorProto.EXTERNAL).SerializeToString()


def load_light(path: Path) -> ModelProto:
    """Load a model, leaving its large tensors in the file as if they were external."""
    with path.open("rb") as file:
        content = _message(file, path.stat().st_size, ModelProto.DESCRIPTOR, path.name, 0)
    return ModelProto.FromString(content)


def _message(file: BinaryIO, end: int, kind: Descriptor, name: str, depth: int) -> bytes:
    if depth > _DEEPEST:
        raise DecodeError("it is nested too deeply: recursion depth")
    parts = []
    stop = kept = file.tell()  # The bytes from `kept` onwards are not yet copied.
    while (start := stop) < end:
        file.seek(start)
        key, at = _varint_at(head := file.read(_HEAD), 0)
        number, wire = divmod(key, 8)
        length, at = (_WIDTHS[wire], at) if wire in _WIDTHS else _varint_at(head, at)
        stop = start + at + (length if wire != _VARINT else 0)
        if not number or stop > end or wire not in (_VARINT, _BYTES, *_WIDTHS):
            raise DecodeError("a field is cut short")
        if wire == _BYTES and length > LARGE:
            file.seek(start + at)
            if lighter := _field(file, stop, kind, number, name, depth):
                file.seek(kept)
                parts += [file.read(start - kept), lighter]
                kept = stop
    file.seek(kept)
    # The flag goes last, since a once external tensor says "not external" after its data.
    moved = kind is TensorProto.DESCRIPTOR and parts
    return b"".join([*parts, file.read(end - kept), _EXTERNAL if moved else b""])


def _field(file: BinaryIO, end: int, kind: Descriptor, number: int, name: str, depth: int) -> bytes:
    """Return the bytes that replace a large field, or no bytes if the field is to stay."""
    field = kind.fields_by_number.get(number)
    if kind is TensorProto.DESCRIPTOR and field and field.name in _DATA:
        tensor, start = TensorProto(), file.tell()
        for key, value in {"location": name, "offset": start, "length": end - start}.items():
            tensor.external_data.add(key=key, value=str(value))
        return tensor.SerializeToString()
    if not (field and field.message_type):
        return b""
    inner = _message(file, end, field.message_type, name, depth + 1)
    return _varint(number * 8 + _BYTES) + _varint(len(inner)) + inner


def _varint_at(data: bytes, at: int) -> tuple[int, int]:
    """Return the number, and the position after it."""
    value = 0
    for count, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise DecodeError("a number is cut short")


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
