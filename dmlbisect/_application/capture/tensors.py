"""Reads a Python program's inputs and outputs. The recorder for Python gets a copy of this."""

from __future__ import annotations

import ctypes
from typing import Any

from ..._worker.feeds import DTYPES, array_of, flatten


class Buffer:
    """An input that was bound by its address. It is read only if it is to be kept."""

    def __init__(self, device: str, kind: Any, shape: Any, address: int, owner: Any) -> None:
        self.device, self.address = device, address
        self._kind, self._shape, self._owner = kind, tuple(shape), owner

    def read(self, session: Any) -> Any:
        import numpy as np

        dtype = np.dtype(DTYPES[self._kind] if isinstance(self._kind, int) else self._kind)
        count = int(np.prod(self._shape))
        if self.device == "cpu":
            data = ctypes.string_at(self.address, count * dtype.itemsize) if count else b""
        elif self._owner is not None:
            data = on_the_cpu(self._owner, session).tobytes()
        else:
            raise OSError(f"it is bound to {self.device} memory that no OrtValue owns")
        return np.frombuffer(data, dtype, count).reshape(self._shape)


def address_of(value: Any) -> int | None:
    """Return the address of a bound input or output, if it is a tensor that has one."""
    if isinstance(value, Buffer):
        return value.address
    is_tensor = hasattr(value, "is_tensor") and value.is_tensor()
    return value._ortvalue.data_ptr() if is_tensor else None


def is_on_gpu(value: Any) -> bool:
    if isinstance(value, Buffer):
        return value.device != "cpu"
    return hasattr(value, "device_name") and value.device_name() != "cpu"


def on_the_cpu(value: Any, session: Any) -> Any:
    """Copy an OrtValue. Its own `numpy` reads only the first GPU, and only in some programs."""
    if not is_on_gpu(value):
        return array_of(value)
    (binding := session.io_binding())._iobinding.bind_ortvalue_output("copy", value._ortvalue)
    return binding.copy_outputs_to_cpu()[0]


def fields_of(values: dict[str, Any], sequences: Any, session: Any) -> tuple[list[Any], int]:
    """Return the fields of a record for these values, and their size. runs.py reads them."""
    import numpy as np

    fields: list[Any] = []
    size = 0
    for name, value in values.items():
        if isinstance(value, Buffer):
            value = value.read(session)
        elif hasattr(value, "is_tensor"):
            value = on_the_cpu(value, session)
        is_plain = value is None or name in sequences
        for part, array in flatten(name, value if is_plain else np.asarray(value)).items():
            data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
            shape = np.array(array.shape, np.int64).tobytes()
            fields += part, array.dtype.str, shape, data
            size += array.nbytes
    return fields, size
