"""Gives an application's onnxruntime DLL the face of the Python package, as far as we use it.

So a trial on such a DLL takes the same path through the worker as one on a wheel.
"""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from types import SimpleNamespace
from typing import Any

from .c_api import Api, OrtError, handles, native_path, strings
from .c_values import SEQUENCE, TENSOR, Value, type_name
from .feeds import moved
from .protocol import DIRECTML

_LEVELS = {"DISABLE_ALL": 0, "ENABLE_BASIC": 1, "ENABLE_EXTENDED": 2, "ENABLE_ALL": 99}
_LAYOUT, _FIRST_WITH_LAYOUT = 3, 23
_FIRST_TO_SEEK_OUTPUTS = 24


@functools.lru_cache
def install(path: str) -> None:
    """Load the DLL at `path`, and make it the module onnxruntime."""
    # Before 1.21, a DirectML.dll is sought by its bare name, and that finds Windows' own.
    if os.path.isfile(beside := os.path.join(os.path.dirname(path), "DirectML.dll")):
        ctypes.CDLL(beside)
    api = Api(path)
    if sys.platform == "win32" and not api.has_directml:
        raise OrtError(f"this build of onnxruntime {api.version} has no DirectML")
    levels = {f"ORT_{name}": number for name, number in _LEVELS.items()}
    if api.minor >= _FIRST_WITH_LAYOUT:
        levels["ORT_ENABLE_LAYOUT"] = _LAYOUT
    package: Any = SimpleNamespace(
        __version__=api.version,
        disable_telemetry_events=lambda: api.call("DisableTelemetryEvents", api.environment),
        GraphOptimizationLevel=SimpleNamespace(**levels),
        ExecutionMode=SimpleNamespace(ORT_SEQUENTIAL=0),
        SessionOptions=functools.partial(CSessionOptions, api),
        RunOptions=functools.partial(CRunOptions, api),
        InferenceSession=CSession,
        OrtValue=SimpleNamespace(
            ortvalue_from_numpy=functools.partial(Value.of, api),
            ortvalue_from_numpy_with_onnx_type=functools.partial(Value.of, api),
        ),
    )
    sys.modules["onnxruntime"] = package


class CSessionOptions:
    def __init__(self, api: Api) -> None:
        self.api, self.handle = api, api.get("CreateSessionOptions")
        self.log_severity_level, self.execution_mode = 3, 0
        self.graph_optimization_level = _LEVELS["ENABLE_ALL"]
        self.enable_mem_pattern, self.enable_profiling, self.profile_file_prefix = True, False, ""

    def add_session_config_entry(self, key: str, value: str) -> None:
        self.api.call("AddSessionConfigEntry", self.handle, key.encode(), value.encode())

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self.api.call("AddFreeDimensionOverrideByName", self.handle, name.encode(), size)

    def apply(self) -> None:
        """Pass the attributes on to onnxruntime."""
        call, handle = self.api.call, self.handle
        call("SetSessionLogSeverityLevel", handle, self.log_severity_level)
        call("SetSessionExecutionMode", handle, self.execution_mode)
        call("SetSessionGraphOptimizationLevel", handle, self.graph_optimization_level)
        if not self.enable_mem_pattern:
            call("DisableMemPattern", handle)
        if self.enable_profiling:
            call("EnableProfiling", handle, native_path(self.profile_file_prefix))


class CRunOptions:
    def __init__(self, api: Api) -> None:
        self._api, self.handle = api, api.get("CreateRunOptions")

    def __del__(self) -> None:
        self._api.release("RunOptions", self.handle)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._api.call("AddRunConfigEntry", self.handle, key.encode(), value.encode())


class CSession:
    def __init__(self, model: str | bytes, options: CSessionOptions, providers: list[Any]) -> None:
        self.api, self.handle, self.adapter = (api := options.api), 0, 0
        self._providers = ["CPUExecutionProvider"]
        options.apply()
        if providers != self._providers:
            api.append_directml(options.handle, given := providers[0][1])
            self._providers, self.adapter = [DIRECTML], int(given["device_id"])
        if isinstance(model, str):
            call = "CreateSession", api.environment, native_path(model)
            self.handle = api.get(*call, options.handle)
        else:
            self.handle = api.get(
                "CreateSessionFromArray", api.environment, model, len(model), options.handle
            )
        self._inputs, self._outputs = self._described("Input"), self._described("Output")

    def __del__(self) -> None:
        self.api.release("Session", self.handle)

    def disable_fallback(self) -> None:
        """Do nothing, since only the Python package falls back to the CPU."""

    def get_providers(self) -> list[str]:
        return self._providers

    def get_inputs(self) -> list[Any]:
        return self._inputs

    def get_outputs(self) -> list[Any]:
        return self._outputs

    def run(self, names: None, feed: dict[str, Any], options: CRunOptions) -> list[Any]:
        api, wanted = self.api, strings(each.name for each in self._outputs)
        values, results = (
            [Value.of(api, each) for each in feed.values()],
            handles([0] * len(wanted)),
        )
        given = strings(feed), handles([value.handle for value in values]), len(values)
        api.call("Run", self.handle, options.handle, *given, wanted, len(wanted), results)
        arrays = [Value(api, handle, self).numpy() if handle else None for handle in results]
        if any(each is None for each in arrays) and api.minor >= _FIRST_TO_SEEK_OUTPUTS:
            # The Python package asks this of each session, and so raises if an output was lost.
            api.call("SessionGetMemoryInfoForOutputs", self.handle, results, len(results))
        return arrays

    def io_binding(self) -> CBinding:
        return CBinding(self)

    def run_with_iobinding(self, binding: CBinding, options: CRunOptions) -> None:
        self.api.call("RunWithBinding", self.handle, options.handle, binding.handle)
        binding.synchronize_outputs()

    def end_profiling(self) -> str:
        return os.fsdecode(self.api.text("SessionEndProfiling", self.handle, self.api.allocator))

    def _described(self, side: str) -> list[Any]:
        api, found = self.api, []
        for index in range(api.get(f"SessionGet{side}Count", self.handle)):
            name = api.text(f"SessionGet{side}Name", self.handle, index, api.allocator).decode()
            info = api.get(f"SessionGet{side}TypeInfo", self.handle, index)
            kind = (
                "seq()" if (number := api.get("GetOnnxTypeFromTypeInfo", info)) == SEQUENCE else ""
            )
            if number == TENSOR:
                tensor = api.get("CastTypeInfoToTensorInfo", info)
                kind = type_name(api.get("GetTensorElementType", tensor))
            # An optional value may hold a sequence, and is fed as one only if its arrays are such.
            found.append(SimpleNamespace(name=name, type=kind or "optional(seq())"))
        return found


class BoundValue(Value):
    """An output where it is. The C API copies one from the GPU only as a part of a run."""

    def __init__(self, api: Api, handle: int, session: CSession) -> None:
        super().__init__(api, handle, session)
        self._adapter = session.adapter

    def numpy(self) -> Any:
        if self.is_on_gpu:
            return moved(self, self.element_type, "cpu", self._adapter).numpy()
        return super().numpy()


class CBinding:
    def __init__(self, session: CSession) -> None:
        self._session, self._api = session, session.api
        self._values: list[Value] = []
        self.handle = self._api.get("CreateIoBinding", session.handle)

    def __del__(self) -> None:
        self._api.release("IoBinding", self.handle)

    def bind_ortvalue_input(self, name: str, given: Any) -> None:
        self._values.append(value := Value.of(self._api, given))
        self._api.call("BindInput", self.handle, name.encode(), value.handle)

    bind_cpu_input = bind_ortvalue_input

    def bind_ortvalue_output(self, name: str, value: Value) -> None:
        self._api.call("BindOutput", self.handle, name.encode(), value.handle)

    def bind_output(self, name: str, device: str) -> None:
        self._api.call("BindOutputToDevice", self.handle, name.encode(), _memory(self._api, device))

    def synchronize_outputs(self) -> None:
        self._api.call("SynchronizeBoundOutputs", self.handle)

    def get_outputs(self) -> list[BoundValue]:
        api, array = self._api, ctypes.POINTER(ctypes.c_void_p)()
        count = api.get("GetBoundOutputValues", self.handle, api.allocator, ctypes.byref(array))
        found = [BoundValue(api, handle, self._session) for handle in array[:count]]
        api.call("AllocatorFree", api.allocator, array)
        return found

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [value.numpy() for value in self.get_outputs()]


@functools.lru_cache
def _memory(api: Api, device: str) -> int:
    return api.get("CreateMemoryInfo", b"DML" if device == "dml" else b"Cpu", 0, 0, 0)
