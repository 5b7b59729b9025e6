"""Opens and runs sessions. onnxruntime is imported late, once the job has set sys.path."""

from __future__ import annotations

import functools
import re
import sys
import time
from pathlib import Path
from typing import Any

from . import feeds, nvidia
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


class CannotFeed(Exception):
    """This onnxruntime's Python package can't pass an input to the model."""


def onnxruntime_version() -> str:
    import onnxruntime

    return str(onnxruntime.__version__)


def open_empty(adapter: int, settings: Settings) -> None:
    """Open a session of one node, so that a refused option is not blamed on the model."""
    options = (tuple(each.items()) for each in (settings.config, settings.provider))
    _open_empty_once(adapter, settings.backend, *options)


@functools.lru_cache
def _open_empty_once(adapter: int, backend: str, config: Any, provider: Any) -> None:
    if backend == _CUDA:
        import onnxruntime

        nvidia.load_libraries(Path(onnxruntime.__file__).parents[1])
    settings = Settings(dict(config), dict(provider), backend=backend)
    _open(EMPTY_MODEL, adapter, settings, profile=False)


def open_model(model: str, adapter: int | None, settings: Settings) -> Any:
    session = _open(model, adapter, settings, profile=adapter is not None)
    if why := feeds.why_not_fed(session):
        raise CannotFeed(why)
    return session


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
    for name, size in settings.free_dims.items():
        options.add_free_dimension_override_by_name(name, size)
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


def run(session: Any, feed: dict[str, str], settings: Settings, stem: str) -> dict[str, str]:
    """Run the session once, and save each output to a file whose name starts with `stem`."""
    import numpy as np

    saved: dict[str, str] = {}
    for name, array in feeds.outputs_of(session, _arrays(feed), _device(settings)).items():
        saved[name] = f"{stem}-{len(saved)}.npy"
        with own_files():
            np.save(saved[name], array)
    return saved


def _device(settings: Settings) -> str | None:
    if not settings.io_binding:
        return None
    return feeds.binding_device(settings.backend, onnxruntime_version())


def _arrays(feed: dict[str, str]) -> dict[str, Any]:
    import numpy as np

    with own_files():
        return {name: np.load(file, allow_pickle=False) for name, file in feed.items()}


def time_runs(session: Any, sets: list[dict[str, str]], settings: Settings) -> float:
    """Return the sum of the median run times of the distinct feeds, on a warm session."""
    distinct = {tuple(feed.items()): feed for feed in sets}
    return sum(_median_time(session, feed, _device(settings)) for feed in distinct.values())


def _median_time(session: Any, feed: dict[str, str], device: str | None) -> float:
    import numpy as np

    arrays = _arrays(feed)
    times: list[float] = []
    while len(times) < 3 or (len(times) < 200 and sum(times) < _TIMED_SECONDS):
        started = time.perf_counter()
        feeds.outputs_of(session, arrays, device)
        times.append(time.perf_counter() - started)
    return float(np.median(times))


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
