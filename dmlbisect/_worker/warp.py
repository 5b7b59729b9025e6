"""Makes a device on Windows' software adapter. onnxruntime only takes such a device."""

from __future__ import annotations

import ctypes
import functools
import importlib.util
import struct
import sys
import uuid
from pathlib import Path

from .adapters import Com, handle_of, list_adapters
from .modules import library

_D3D12_DEVICE = uuid.UUID("189819f1-1db6-4b57-be54-1821339b85f7").bytes_le
_QUEUE = uuid.UUID("0ec870a6-5d7e-4c22-8cfc-5baae07616ed").bytes_le
_DML_DEVICE = uuid.UUID("6dbd6437-96fd-423f-a98c-ae5e7c2a573f").bytes_le
_LEVEL_11_0 = 0xB000
_DIRECT_WITH_NO_TIME_LIMIT = struct.pack("<4I", 0, 0, 1, 0)  # D3D12_COMMAND_QUEUE_DESC


def is_software(index: int) -> bool:
    return sys.platform == "win32" and any(a.index == index and a.software for a in list_adapters())


@functools.lru_cache
def library_of_the_package() -> str:
    """Only the C API takes a device, and the Python package has its DLL."""
    spec = importlib.util.find_spec("onnxruntime")
    file = Path(spec.origin).parent / "capi" / "onnxruntime.dll" if spec and spec.origin else None
    if not (file and file.is_file()):
        raise OSError("this wheel has no onnxruntime.dll, which WARP needs")
    return str(file)


@functools.lru_cache
def device_on(index: int) -> tuple[Com, Com]:
    """Return a DirectML device and its queue. The DLL is the one that is loaded already."""
    device, directml = Com(), Com()
    create = library("d3d12").D3D12CreateDevice
    _check(create(handle_of(index), _LEVEL_11_0, _D3D12_DEVICE, ctypes.byref(device)))
    if not (queue := device.get(8, _DIRECT_WITH_NO_TIME_LIMIT, _QUEUE)):  # CreateCommandQueue
        raise OSError("WARP made no command queue")
    create = ctypes.CDLL("DirectML.dll").DMLCreateDevice
    _check(create(device, 0, _DML_DEVICE, ctypes.byref(directml)))
    return directml, queue


def _check(result: int) -> None:
    if result < 0:
        raise OSError(f"WARP made no device: {result & 0xFFFFFFFF:08X}")
