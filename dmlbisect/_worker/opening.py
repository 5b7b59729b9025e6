"""Opens a session with its options. repro.py gets a copy of this module when it is written."""

from __future__ import annotations

import gc
import sys
from pathlib import Path
from typing import Any

DIRECTML, CUDA = "DmlExecutionProvider", "CUDAExecutionProvider"
_WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"

# y = Relu(x), for one float. IR version 7, opset 13.
EMPTY_MODEL = bytes.fromhex(
    "08073a330a0c0a0178120179220452656c751201675a0f0a0178120a0a08080112040a020801"
    "620f0a0179120a0a08080112040a0208014202100d"
)
_NEWEST: list[Any] = []


class FellBack(Exception):
    """onnxruntime fell back to the CPU without raising an error."""


def apply_options(settings: dict[str, Any], options: Any) -> None:
    """Set the user's options on onnxruntime's SessionOptions."""
    import onnxruntime

    for key, value in settings.get("config", {}).items():
        options.add_session_config_entry(key, value)
    for name, size in settings.get("free_dims", {}).items():
        options.add_free_dimension_override_by_name(name, size)
    if level := settings.get("optimisation"):
        levels = onnxruntime.GraphOptimizationLevel  # Before 1.23, "all" is what "layout" is now.
        options.graph_optimization_level = getattr(levels, level, levels.ORT_ENABLE_ALL)


def open_session(
    model: str | bytes, adapter: int | None, settings: dict[str, Any], *, profile: bool = False
) -> Any:
    """Open a session on the device `adapter` of the settings' backend, or else on the CPU."""
    import onnxruntime

    class RaisingSession(onnxruntime.InferenceSession):  # type: ignore[misc]
        # enable_fallback=False is ignored before 1.23, and a fall-back loses the HRESULT on
        # Windows in other languages. `require_backend` detects a fall-back even without this hook.
        def _create_inference_session(self, *args: Any, **kwargs: Any) -> None:
            try:
                super()._create_inference_session(*args, **kwargs)
            except (ValueError, RuntimeError) as error:
                raise OSError(describe(error)) from error  # onnxruntime does not catch OSError

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.enable_profiling, options.profile_file_prefix = profile, "profile"
    # From 1.21 on, onnxruntime for Windows refuses a file name outside the ANSI code page.
    ansi_only = sys.platform == "win32" and int(onnxruntime.__version__.split(".")[1]) >= 21
    if ansi_only and isinstance(model, str) and not Path(model).name.isascii():
        options.add_session_config_entry(_WEIGHTS_FOLDER, str(Path(model).parent))
        model = Path(model).read_bytes()
    apply_options(settings, options)
    if adapter is None:
        return RaisingSession(model, options, providers=["CPUExecutionProvider"])
    options.enable_mem_pattern = (backend := settings["backend"]) != DIRECTML
    options.execution_mode = onnxruntime.ExecutionMode.ORT_SEQUENTIAL
    device = {"device_id": str(adapter)} if backend in (DIRECTML, CUDA) else {}
    provider = backend, {**device, **settings.get("provider", {})}
    session = RaisingSession(model, options, providers=[provider])
    session.disable_fallback()
    require_backend(session, backend)
    return session


def release_newer(adapter: int | None, settings: dict[str, Any]) -> None:
    """Make a newer session and release it, if the application does. Its cure keeps a newest one."""
    import numpy as np

    if settings.get("released"):
        newer = open_session(EMPTY_MODEL, adapter, {"backend": settings["backend"]})
        newer.run(None, {"x": np.ones(1, np.float32)})
        if settings.get("keep_newest"):
            _NEWEST[:] = [open_session(EMPTY_MODEL, adapter, {"backend": settings["backend"]})]
        del newer
        gc.collect()


def require_backend(session: Any, backend: str) -> None:
    if backend not in session.get_providers():
        raise FellBack(f"the session has only {', '.join(session.get_providers())}")


def describe(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        # Windows' text for an HRESULT is in the ANSI code page, and pybind11 wants UTF-8.
        return bytes(error.object).decode("mbcs" if sys.platform == "win32" else "ascii", "replace")
    return str(error) or type(error).__name__
