"""Opens and runs sessions. onnxruntime is imported late, once the job has set sys.path."""

from __future__ import annotations

import functools
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import nvidia
from .disk import own_files
from .protocol import DIRECTML, Settings

_CUDA = "CUDAExecutionProvider"
_WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"
_TIMED_SECONDS = 0.3

# y = Relu(x), for one float. IR version 7, opset 13.
EMPTY_MODEL = bytes.fromhex(
    "08073a330a0c0a0178120179220452656c751201675a0f0a0178120a0a08080112040a020801"
    "620f0a0179120a0a08080112040a0208014202100d"
)


class FellBack(Exception):
    """onnxruntime fell back to the CPU without raising an error."""


def onnxruntime_version() -> str:
    import onnxruntime

    return str(onnxruntime.__version__)


@functools.lru_cache
def open_empty(adapter: int, backend: str) -> None:
    if backend == _CUDA:
        import onnxruntime

        nvidia.load_libraries(Path(onnxruntime.__file__).parents[1])
    _open(EMPTY_MODEL, adapter, Settings(backend=backend), profile=False)


def open_model(model: str, adapter: int | None, settings: Settings) -> Any:
    return _open(model, adapter, settings, profile=adapter is not None)


def _open(model: str | bytes, adapter: int | None, settings: Settings, *, profile: bool) -> Any:
    import onnxruntime

    class RaisingSession(onnxruntime.InferenceSession):  # type: ignore[misc]
        # enable_fallback=False is ignored before 1.23, and a fall-back loses the HRESULT on
        # Windows in other languages. `_require` detects a fall-back even without this hook.
        def _create_inference_session(self, *args: Any, **kwargs: Any) -> None:
            try:
                super()._create_inference_session(*args, **kwargs)
            except (ValueError, RuntimeError) as error:
                raise OSError(describe(error)) from error  # onnxruntime does not catch OSError

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.enable_profiling = profile
    options.profile_file_prefix = "profile"
    if isinstance(model, str) and _may_refuse_name(Path(model).name, onnxruntime.__version__):
        options.add_session_config_entry(_WEIGHTS_FOLDER, str(Path(model).parent))
        model = Path(model).read_bytes()
    for key, value in settings.config.items():
        options.add_session_config_entry(key, value)
    if level := settings.optimisation:
        options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    if adapter is None:
        return RaisingSession(model, options, providers=["CPUExecutionProvider"])
    options.enable_mem_pattern = settings.backend != DIRECTML
    options.execution_mode = onnxruntime.ExecutionMode.ORT_SEQUENTIAL
    device = {"device_id": str(adapter)} if settings.backend in (DIRECTML, _CUDA) else {}
    provider = settings.backend, {**device, **settings.provider}
    session = RaisingSession(model, options, providers=[provider])
    session.disable_fallback()
    _require(session, settings.backend)
    return session


def _may_refuse_name(name: str, version: str) -> bool:
    """Tell whether onnxruntime may fail to convert the file name to Windows' ANSI code page."""
    return sys.platform == "win32" and not name.isascii() and int(version.split(".")[1]) >= 21


def _require(session: Any, backend: str) -> None:
    if backend not in session.get_providers():
        raise FellBack(f"the session has only {', '.join(session.get_providers())}")


def run(session: Any, feed: dict[str, str], stem: str) -> dict[str, str]:
    """Run the session once, and save each output to a file whose name starts with `stem`."""
    import numpy as np

    arrays = _arrays(feed)
    saved: dict[str, str] = {}
    for output, value in zip(session.get_outputs(), session.run(None, arrays)):
        for name, tensor in _tensors(output.name, value):
            array = np.asarray(tensor)
            saved[name] = f"{stem}-{len(saved)}.npy"
            with own_files():
                np.save(saved[name], array.astype(str) if array.dtype == object else array)
    return saved


def _arrays(feed: dict[str, str]) -> dict[str, Any]:
    import numpy as np

    with own_files():
        return {name: np.load(file, allow_pickle=False) for name, file in feed.items()}


def time_runs(session: Any, feeds: list[dict[str, str]]) -> float:
    """Return the sum of the median run times of the distinct feeds, on a warm session."""
    distinct = {tuple(feed.items()): feed for feed in feeds}
    return sum(_median_time(session, feed) for feed in distinct.values())


def _median_time(session: Any, feed: dict[str, str]) -> float:
    import numpy as np

    arrays = _arrays(feed)
    times: list[float] = []
    while len(times) < 3 or (len(times) < 200 and sum(times) < _TIMED_SECONDS):
        started = time.perf_counter()
        session.run(None, arrays)
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def _tensors(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Flatten sequences, maps and optional values into named tensors."""
    if isinstance(value, list):
        yield f"{name}.length", len(value)
        for index, item in enumerate(value):
            yield from _tensors(f"{name}[{index}]", item)
    elif isinstance(value, dict):
        yield f"{name}.keys", sorted(value)
        yield f"{name}.values", [value[key] for key in sorted(value)]
    elif value is not None:
        yield name, value


def placement(session: Any, backend: str = DIRECTML) -> tuple[int, list[str]]:
    """Return how many nodes ran on `backend`, and the operators of those that ran on the CPU."""
    _require(session, backend)
    profile = Path(session.end_profiling())
    with own_files():
        return count_nodes(profile.read_text("utf-8", "replace"), backend)


def count_nodes(profile: str, backend: str = DIRECTML) -> tuple[int, list[str]]:
    # The profile may be invalid JSON, since onnxruntime does not escape node names in it.
    nodes = set()
    for event in re.split(r'\{"cat" ?: ?', profile):
        name = re.search(r'"name" ?: ?"(.*)_kernel_time"', event, re.DOTALL)
        op = re.search(r'"op_name" ?: ?"([^"]*)"', event)
        provider = re.search(r'"provider" ?: ?"(\w*)"', event)
        # A copy to or from the GPU counts as the provider's, and computes nothing.
        if name and op and provider and not op[1].startswith("Memcpy"):
            nodes.add((name[1], op[1], provider[1] == backend))
    cpu_ops = sorted(op for _, op, on_provider in nodes if not on_provider)
    return len(nodes) - len(cpu_ops), cpu_ops


def describe(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        # Windows' text for an HRESULT is in the ANSI code page, and pybind11 wants UTF-8.
        return bytes(error.object).decode("mbcs" if sys.platform == "win32" else "ascii", "replace")
    return str(error) or type(error).__name__
