"""Keeps a model's large tensors in one file, so that all its changed copies can share them."""

from pathlib import Path

import onnx
from onnx import TensorProto, numpy_helper
from onnx.external_data_helper import uses_external_data

from . import graph, light
from .edit import copied
from .external import bring_in, is_large, pieces_of, send_out
from .inputs.arrays import Array
from .model import Model

NAME = "weights.bin"
_PROTOBUF_BYTES = 2**31 - 2**20
_LARGE = 4096  # onnxruntime needs small tensors, such as shapes, in the model itself.


def moved_to(model: Model, folder: Path) -> onnx.ModelProto:
    """Return the model, with its large tensors copied to a file in `folder`."""
    proto = graph.with_text_names(light.load_light(model.path))
    with (folder / NAME).open("wb") as file:
        for tensor in graph.all_tensors(proto):
            if is_large(tensor, _LARGE):
                send_out(tensor, pieces_of(tensor, model.path.parent), file, NAME)
            elif len(tensor.raw_data) > _LARGE:
                send_out(tensor, [tensor.raw_data], file, NAME)
            else:
                bring_in(tensor, model.path.parent)
    return proto


def without_comments(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy without doc strings and metadata, in which exporters leave the user's paths."""
    copy = copied(model)
    for message in (m for part in (copy.graph, *copy.functions) for m in graph.messages(part)):
        for name in {"doc_string", "metadata_props"} & {*message.DESCRIPTOR.fields_by_name}:
            message.ClearField(name)
    return copy


def read(tensor: TensorProto, folder: Path) -> Array:
    copy = TensorProto()
    copy.CopyFrom(tensor)
    bring_in(copy, folder)
    return numpy_helper.to_array(copy)


def make_whole(model: onnx.ModelProto, folder: Path, largest: int) -> bool:
    """Load the external tensors into `model`, or return False if they exceed `largest` bytes."""
    outside = list(filter(uses_external_data, graph.all_tensors(model)))
    sizes = [int(e.value) for tensor in outside for e in tensor.external_data if e.key == "length"]
    if sum(sizes) > largest:
        return False
    for tensor in outside:
        bring_in(tensor, folder)
    return True


def file_beside(model: Path) -> Path:
    return model.with_name(f"{model.name}.data")


def serialised(
    model: onnx.ModelProto, folder: Path, name: str, *, apart: bool
) -> tuple[bytes, bool]:
    """Return the bytes of a model whose weights are in `folder`, and whether it needs that file.

    It does if the weights are to stay `apart`, or don't fit. It then knows the file as `name`.
    """
    model = copied(model)
    if not apart:
        make_whole(model, folder, _PROTOBUF_BYTES - model.ByteSize())
    needs_file = point_at(model, name)
    return model.SerializeToString(), needs_file


def point_at(model: onnx.ModelProto, name: str) -> bool:
    """Have the model read its external weights from the file `name`. Tell whether it has any."""
    entries = [entry for tensor in graph.all_tensors(model) for entry in tensor.external_data]
    for entry in (entry for entry in entries if entry.key == "location"):
        entry.value = name
    return bool(entries)
