"""Moves a tensor's data between the model and a file beside it."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
from onnx import TensorProto, helper
from onnx.external_data_helper import set_external_data, uses_external_data


def bring_in(tensor: TensorProto, folder: Path) -> None:
    """onnx's own reader refuses links, and model hubs keep every file as one."""
    if not uses_external_data(tensor):
        return
    entries = {entry.key: entry.value for entry in tensor.external_data}
    width = helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    with (folder / entries["location"]).open("rb") as file:
        file.seek(int(entries.get("offset", 0)))
        size = int(entries.get("length", 0)) or int(np.prod(tensor.dims)) * width
        tensor.raw_data = file.read(size)
    tensor.ClearField("data_location")
    tensor.ClearField("external_data")


def send_out(tensor: TensorProto, file: BinaryIO, name: str, larger_than: int) -> None:
    """Appends the data to `file`, which the model knows as `name`."""
    if len(data := tensor.raw_data) > larger_than:
        file.write(bytes(-file.tell() % 64))
        set_external_data(tensor, name, file.tell(), len(data))
        file.write(data)
        tensor.ClearField("raw_data")
