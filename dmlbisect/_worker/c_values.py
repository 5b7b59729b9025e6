"""Moves arrays into the values of onnxruntime's C API, and out of them."""

from __future__ import annotations

import ctypes
from typing import Any

from .c_api import Api, handles, strings
from .feeds import DTYPES

_STRING, BFLOAT16 = 8, 16
TENSOR, SEQUENCE, MAP = 1, 2, 3


class Value:
    """An OrtValue. A `source` is what has to outlive it, such as the session that owns it."""

    def __init__(self, api: Api, handle: int, source: object = None) -> None:
        self.handle, self._api, self._source = handle, api, source

    def __del__(self) -> None:
        self._api.release("Value", self.handle)

    @classmethod
    def of(cls, api: Api, given: Any, element_type: int = 0) -> Value:
        """Copy an array, or a list of them, into the CPU's memory."""
        import numpy as np

        if isinstance(given, Value):
            return given
        if isinstance(given, list):
            items = [cls.of(api, item) for item in given]
            parts = handles([item.handle for item in items]), len(items), SEQUENCE
            return cls(api, api.get("CreateValue", *parts), items)
        array = np.asarray(given)
        kinds = (number for number, dtype in DTYPES.items() if array.dtype == dtype)
        kind = element_type or next(kinds, _STRING)
        shape = (ctypes.c_int64 * array.ndim)(*array.shape)
        value = cls(api, api.get("CreateTensorAsOrtValue", api.allocator, shape, array.ndim, kind))
        if kind == _STRING:
            api.call("FillStringTensor", value.handle, strings(array.flat), array.size)
        elif array.size:
            ctypes.memmove(value.data_ptr(), array.tobytes(), array.nbytes)
        return value

    @property
    def is_on_gpu(self) -> bool:
        api = self._api
        if not api.get("HasValue", self.handle) or api.get("GetValueType", self.handle) != TENSOR:
            return False
        return api.text("MemoryInfoGetName", api.get("GetTensorMemoryInfo", self.handle)) == b"DML"

    @property
    def element_type(self) -> int:
        return self._described()[0]

    def data_type(self) -> str:
        return type_name(self.element_type)

    def shape(self) -> list[int]:
        return self._described()[1]

    def data_ptr(self) -> int:
        return self._api.get("GetTensorMutableData", self.handle)

    def numpy(self) -> Any:
        """Return what the Python package would: an array, a list, a dict or None."""
        import numpy as np

        api, handle = self._api, self.handle
        if not api.get("HasValue", handle):
            return None
        if (kind := api.get("GetValueType", handle)) != TENSOR:
            count = api.get("GetValueCount", handle)
            values = (
                Value(api, api.get("GetValue", handle, n, api.allocator)) for n in range(count)
            )
            parts = [value.numpy() for value in values]
            return dict(zip(*(part.tolist() for part in parts))) if kind == MAP else parts
        element_type, shape = self._described()
        count = int(np.prod(shape))
        if element_type == _STRING:
            return np.array([self._string(n) for n in range(count)], object).reshape(shape)
        array = np.empty(shape, DTYPES[element_type])
        if count:
            ctypes.memmove(array.ctypes.data, self.data_ptr(), array.nbytes)
        return array

    def _string(self, index: int) -> str:
        length = self._api.get("GetStringTensorElementLength", self.handle, index)
        buffer = ctypes.create_string_buffer(length)
        self._api.call("GetStringTensorElement", self.handle, length, index, buffer)
        return buffer.raw.decode(errors="replace")

    def _described(self) -> tuple[int, list[int]]:
        api = self._api
        info = api.get("GetTensorTypeAndShape", self.handle)
        shape = (ctypes.c_int64 * api.get("GetDimensionsCount", info))()
        api.call("GetDimensions", info, shape, len(shape))
        element_type = api.get("GetTensorElementType", info)
        api.release("TensorTypeAndShapeInfo", info)
        return element_type, list(shape)


def type_name(element_type: int) -> str:
    """Name a tensor's type, as far as the worker tells types apart."""
    names = {_STRING: "string", BFLOAT16: "bfloat16"}
    return f"tensor({names.get(element_type, 'number')})"
