"""Calls the C API of an onnxruntime DLL through ctypes."""

from __future__ import annotations

import ctypes
import os
import sys
from typing import Any

from . import warp

# The place of each function in OrtApi, a table that only ever grows at its end.
# fmt: off
_SLOTS = {
    "GetErrorMessage": 2, "CreateEnv": 3, "DisableTelemetryEvents": 6, "CreateSession": 7,
    "CreateSessionFromArray": 8, "Run": 9, "CreateSessionOptions": 10,
    "SetSessionExecutionMode": 13, "EnableProfiling": 14, "DisableMemPattern": 17,
    "SetSessionLogSeverityLevel": 22, "SetSessionGraphOptimizationLevel": 23,
    "SessionGetInputCount": 30, "SessionGetOutputCount": 31, "SessionGetInputTypeInfo": 33,
    "SessionGetOutputTypeInfo": 34, "SessionGetInputName": 36, "SessionGetOutputName": 37,
    "CreateRunOptions": 39, "CreateTensorAsOrtValue": 48, "GetTensorMutableData": 51,
    "FillStringTensor": 52, "CastTypeInfoToTensorInfo": 55, "GetOnnxTypeFromTypeInfo": 56,
    "GetTensorElementType": 60, "GetDimensionsCount": 61, "GetDimensions": 62,
    "GetTensorTypeAndShape": 65, "GetValueType": 67, "CreateMemoryInfo": 68,
    "MemoryInfoGetName": 71, "GetAllocatorWithDefaultOptions": 78, "GetValue": 80,
    "GetValueCount": 81, "CreateValue": 82, "ReleaseStatus": 93, "ReleaseSession": 95,
    "ReleaseValue": 96, "ReleaseRunOptions": 97, "ReleaseTensorTypeAndShapeInfo": 99,
    "SessionEndProfiling": 110, "AddFreeDimensionOverrideByName": 124,
    "GetStringTensorElementLength": 127, "GetStringTensorElement": 128,
    "AddSessionConfigEntry": 130, "RunWithBinding": 133, "CreateIoBinding": 134,
    "ReleaseIoBinding": 135, "BindInput": 136, "BindOutput": 137, "BindOutputToDevice": 138,
    "GetBoundOutputValues": 140, "AddRunConfigEntry": 165, "HasValue": 192,
    "GetTensorMemoryInfo": 194, "SynchronizeBoundOutputs": 203,
    "SessionOptionsAppendExecutionProvider": 216, "AllocatorFree": 76,
    "SessionGetMemoryInfoForOutputs": 381,
}
# fmt: on
_LEAST_VERSION = 12
_WARNINGS_OFF = 3
_APPEND = "OrtSessionOptionsAppendExecutionProvider_DML"
_APPEND_DEVICE = "OrtSessionOptionsAppendExecutionProviderEx_DML"
_ACCESS_VIOLATION = 0xC0000005 - (1 << 32)
_Table = ctypes.POINTER(ctypes.c_void_p)


class OrtError(Exception):
    """onnxruntime returned a status."""


class Api:
    """Each argument is a pointer or an integer of at most 64 bits, as on x64 they all are."""

    def __init__(self, path: str) -> None:
        self.library = ctypes.CDLL(path)
        self.library.OrtGetApiBase.restype = _Table
        base = self.library.OrtGetApiBase()
        self.version = ctypes.CFUNCTYPE(ctypes.c_char_p)(base[1])().decode()
        self.minor = int(self.version.split(".")[1])
        # Every version that a DLL knows leads to its one table, which has all its functions.
        self._table = ctypes.CFUNCTYPE(_Table, ctypes.c_uint32)(base[0])(_LEAST_VERSION)
        if not self._table:
            raise OrtError(f"onnxruntime {self.version} is older than 1.{_LEAST_VERSION}")
        self.environment = self.get("CreateEnv", _WARNINGS_OFF, b"dmlbisect")
        self.allocator = self.get("GetAllocatorWithDefaultOptions")

    @property
    def has_directml(self) -> bool:
        return hasattr(self.library, _APPEND)

    def call(self, name: str, *arguments: Any) -> None:
        """Call a function that returns a status, and raise its message."""
        self._check(_called(self._table[_SLOTS[name]], *arguments))

    def get(self, name: str, *arguments: Any) -> int:
        """Call a function whose last argument receives a pointer or a number."""
        result = ctypes.c_uint64()
        self.call(name, *arguments, ctypes.byref(result))
        return result.value

    def text(self, name: str, *arguments: Any) -> bytes:
        return ctypes.string_at(self.get(name, *arguments))

    def release(self, kind: str, handle: int) -> None:
        _called(self._table[_SLOTS[f"Release{kind}"]], handle)

    def append_directml(self, options: int, given: dict[str, str]) -> None:
        """Append the provider as applications do, which is by its name only to give it options."""
        if warp.is_software(index := int(given["device_id"])):
            if given.keys() != {"device_id"}:
                raise OrtError("on WARP, the provider takes no option")
            address = ctypes.cast(getattr(self.library, _APPEND_DEVICE), ctypes.c_void_p).value
            self._check(_called(address, options, *warp.device_on(index)))
        elif given.keys() == {"device_id"}:
            address = ctypes.cast(getattr(self.library, _APPEND), ctypes.c_void_p).value
            self._check(_called(address, options, index))
        elif self.minor < 17:
            raise OrtError(f"the C API of onnxruntime {self.version} takes no provider option")
        else:
            pairs = strings(given), strings(given.values()), len(given)
            self.call("SessionOptionsAppendExecutionProvider", options, b"DML", *pairs)

    def _check(self, status: int | None) -> None:
        if status:
            message = ctypes.string_at(_called(self._table[_SLOTS["GetErrorMessage"]], status) or 0)
            self.release("Status", status)
            raise OrtError(message.decode(errors="replace"))


def strings(texts: Any) -> Any:
    encoded = [text.encode() for text in texts]
    return (ctypes.c_char_p * len(encoded))(*encoded)


def handles(numbers: Any) -> Any:
    return (ctypes.c_void_p * len(numbers))(*numbers)


def native_path(path: str) -> Any:
    return ctypes.c_wchar_p(path) if sys.platform == "win32" else os.fsencode(path)


def _called(address: Any, *arguments: Any) -> int | None:
    function = ctypes.CFUNCTYPE(ctypes.c_void_p, *[ctypes.c_void_p] * len(arguments))(address)
    try:
        result: int | None = function(*arguments)
    except OSError as error:  # ctypes has caught what would have ended an application.
        print(f"Windows fatal exception: {error}", flush=True)
        os._exit(getattr(error, "winerror", None) or _ACCESS_VIOLATION)
    return result
