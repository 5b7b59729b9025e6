"""Lists the GPUs as this process sees them: Windows may order them otherwise for another."""

from __future__ import annotations

import ctypes
import functools
import struct
import uuid
from typing import Any

from .modules import library
from .protocol import Adapter


def _guid(text: str) -> bytes:
    return uuid.UUID(text).bytes_le


_DXGI_FACTORY_1 = _guid("770aae78-f26f-4dba-a829-253c83d1b387")
_DXGI_FACTORY_6 = _guid("c1b6694f-ff09-44a9-b03c-77900a0a1d17")
_DXGI_ADAPTER_1 = _guid("29038f61-3839-4626-91fd-086879011a05")
_DXGI_ADAPTER_3 = _guid("645967a4-1392-4310-a798-8053ce3e93fd")
_DXGI_DEVICE = _guid("54ec77fa-1377-44e6-8c32-88fd5f44c84c")
_DXCORE_FACTORY = _guid("78ee5945-c36e-4b13-a669-005dd11c0f06")
_DXCORE_LIST = _guid("526c7776-40e9-459b-b711-f32ad76dfc28")
_DXCORE_ADAPTER = _guid("f0db4c7f-fe5a-42a2-bd62-f2a6cf6fc83e")
_CORE_COMPUTE = _guid("248e2800-a793-4724-abaa-23a6de1be090")
_HIGH_PERFORMANCE = 2  # in both DXGI and DXCore
# DXGI_ADAPTER_DESC1: name, vendor, device, LUID and flags
DESCRIPTION = struct.Struct("<256sII32x8sI4x")


class Com(ctypes.c_void_p):
    """A pointer to a COM object. The worker is short-lived, so it never releases these objects."""

    def call(self, slot: int, *arguments: Any) -> int:
        methods = ctypes.cast(self, ctypes.POINTER(ctypes.POINTER(ctypes.c_void_p)))[0]
        kind = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * (len(arguments) + 1))
        return int(kind(methods[slot])(self, *arguments))

    def get(self, slot: int, *arguments: Any) -> Com | None:
        """Call a method whose last argument receives an object."""
        result = Com()
        return result if self.call(slot, *arguments, ctypes.byref(result)) >= 0 else None


@functools.lru_cache
def list_adapters() -> list[Adapter]:
    if not (dxgi := _create("dxgi", "CreateDXGIFactory1", _DXGI_FACTORY_1)):
        return []
    return describe(dxgi, _create("dxcore", "DXCoreCreateAdapterFactory", _DXCORE_FACTORY))


def describe(dxgi: Com, dxcore: Com | None) -> list[Adapter]:
    handles: list[Com] = []
    while handle := dxgi.get(12, len(handles)):  # EnumAdapters1
        handles.append(handle)
    descriptions = list(map(_description, handles))
    hardware = [luid for *_, luid, software in descriptions if not software]
    order = (_dxcore_order(dxcore) if dxcore else []) + _dxgi_order(dxgi)
    fastest = next((luid for luid in order if luid in hardware), None)
    return [
        Adapter(index, name, vendor, device, _driver(handles[index]), software, luid == fastest)
        for index, (name, vendor, device, luid, software) in enumerate(descriptions)
    ]


def gpu_memory(index: int) -> int:
    """Return the bytes of the GPU's own memory that this process uses, or 0 if that is unknown."""
    usage = ctypes.create_string_buffer(32)  # DXGI_QUERY_VIDEO_MEMORY_INFO
    if adapter := _newer_adapter(index):
        adapter.call(14, 0, 0, usage)  # QueryVideoMemoryInfo
    return int(struct.unpack_from("<Q", usage.raw, 8)[0])


def handle_of(index: int) -> Com | None:
    dxgi = _create("dxgi", "CreateDXGIFactory1", _DXGI_FACTORY_1)
    return dxgi.get(12, index) if dxgi else None  # EnumAdapters1


@functools.lru_cache
def _newer_adapter(index: int) -> Com | None:
    adapter = handle_of(index)
    return adapter.get(0, _DXGI_ADAPTER_3) if adapter else None  # QueryInterface


def _create(module: str, function: str, interface: bytes) -> Com | None:
    result = Com()
    try:
        create = getattr(library(module), function)
    except (OSError, AttributeError):
        return None
    return result if create(interface, ctypes.byref(result)) >= 0 and result else None


def _description(adapter: Com) -> tuple[str, int, int, bytes, bool]:
    buffer = ctypes.create_string_buffer(DESCRIPTION.size)
    adapter.call(10, buffer)  # GetDesc1
    name, vendor, device, luid, flags = DESCRIPTION.unpack(buffer.raw)
    software = bool(flags & 2) or (vendor, device) == (0x1414, 0x8C)
    return name.decode("utf-16-le", "replace").split("\0")[0], vendor, device, luid, software


def _driver(adapter: Com) -> str:
    version = ctypes.create_string_buffer(8)
    if adapter.call(9, _DXGI_DEVICE, version) < 0:  # CheckInterfaceSupport
        return "unknown"
    return ".".join(map(str, reversed(struct.unpack("<4H", version.raw))))


def _dxcore_order(factory: Com) -> list[bytes]:
    """Return the GPUs' LUIDs, fastest first, as onnxruntime 1.17 and later order them."""
    if not (found := factory.get(3, 1, _CORE_COMPUTE, _DXCORE_LIST)):  # CreateAdapterList
        return []
    found.call(7, 1, struct.pack("<I", _HIGH_PERFORMANCE))  # Sort
    order = []
    for index in range(found.call(4)):  # GetAdapterCount
        luid = ctypes.create_string_buffer(8)
        adapter = found.get(3, index, _DXCORE_ADAPTER)  # GetAdapter
        if adapter and adapter.call(6, 0, len(luid), luid) >= 0:  # GetProperty(InstanceLuid)
            order.append(luid.raw)
    return order


def _dxgi_order(factory: Com) -> list[bytes]:
    """Return the LUID of the fastest GPU according to DXGI, for systems without DXCore."""
    newer = factory.get(0, _DXGI_FACTORY_6)  # QueryInterface
    # EnumAdapterByGpuPreference
    first = newer.get(29, 0, _HIGH_PERFORMANCE, _DXGI_ADAPTER_1) if newer else None
    return [_description(first)[3]] if first else []
