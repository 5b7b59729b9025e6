"""Opens and runs sessions. onnxruntime is imported late, once the job has set sys.path."""

from __future__ import annotations

import functools
import re
import time
from pathlib import Path
from typing import Any, List, Tuple

from . import feeds, nvidia
from .disk import own_files
from .opening import CUDA, EMPTY_MODEL, open_session, require_backend
from .protocol import DIRECTML, Settings
from .state import next_state, shared_pairs

Placement = Tuple[int, List[Tuple[str, str]], int]
_TIMED_SECONDS, _LONG_SECONDS = 0.3, 0.5


class CannotFeed(Exception):
    """This onnxruntime's Python package can't pass an input to the model."""


def onnxruntime_version() -> str:
    import onnxruntime

    return str(onnxruntime.__version__)


def open_empty(adapter: int, settings: Settings) -> None:
    """Open a session of one node, so that a refused option is not blamed on the model."""
    options = (tuple(settings[name].items()) for name in ("config", "provider"))
    _open_empty_once(adapter, settings["backend"], *options)


@functools.lru_cache
def _open_empty_once(adapter: int, backend: str, config: Any, provider: Any) -> None:
    if backend == CUDA:
        import onnxruntime

        nvidia.load_libraries(Path(onnxruntime.__file__).parents[1])
    settings = {"config": dict(config), "provider": dict(provider), "backend": backend}
    open_session(EMPTY_MODEL, adapter, settings)


def open_model(model: str, adapter: int | None, settings: Settings) -> Any:
    session = open_session(model, adapter, settings, profile=adapter is not None)
    if why := feeds.why_not_fed(session):
        raise CannotFeed(why)
    return session


def run(
    session: Any,
    feed: dict[str, str],
    settings: Settings,
    stem: str,
    state: dict[str, Any],
    carry: dict[str, str],
) -> tuple[dict[str, str], float]:
    """Time one run, and save its outputs.

    `state` has arrays that take the place of the feed's. The outputs in `carry` renew it.
    """
    outputs, seconds = timed_run(session, {**arrays_of(feed), **state}, settings)
    state.update(next_state(outputs, carry))
    return saved(outputs, stem), seconds


def saved(outputs: dict[str, Any], stem: str) -> dict[str, str]:
    """Save each output to a file whose name starts with `stem`, and return those names."""
    import numpy as np

    names = {name: f"{stem}-{number}.npy" for number, name in enumerate(outputs)}
    with own_files():
        for name, array in outputs.items():
            np.save(names[name], array)
    return names


def timed_run(
    session: Any, arrays: dict[str, Any], settings: Settings
) -> tuple[dict[str, Any], float]:
    shared, started = shared_pairs(session, settings), time.perf_counter()
    return feeds.outputs_of(session, arrays, settings, shared), time.perf_counter() - started


def arrays_of(feed: dict[str, str]) -> dict[str, Any]:
    import numpy as np

    with own_files():
        return {name: np.load(file, allow_pickle=False) for name, file in feed.items()}


def time_runs(
    session: Any, sets: list[dict[str, str]], taken: list[float], settings: Settings
) -> float:
    """Return the sum of the median run times of the distinct feeds, on a warm session.

    A feed whose last run has `taken` long is not run again.
    """
    distinct = {tuple(feed.items()): (feed, seconds) for feed, seconds in zip(sets, taken)}
    return sum(
        seconds if seconds > _LONG_SECONDS else _median_time(session, feed, settings)
        for feed, seconds in distinct.values()
    )


def _median_time(session: Any, feed: dict[str, str], settings: Settings) -> float:
    import numpy as np

    arrays = arrays_of(feed)
    times: list[float] = []
    while len(times) < 3 or (len(times) < 200 and sum(times) < _TIMED_SECONDS):
        times.append(timed_run(session, arrays, settings)[1])
    return float(np.median(times))


def placement(session: Any, backend: str = DIRECTML) -> Placement:
    """Count the nodes on `backend`, give the operator and name of each other, and count copies."""
    require_backend(session, backend)
    profile = Path(session.end_profiling())
    with own_files():
        return count_nodes(profile.read_text("utf-8", "replace"), backend)


def count_nodes(profile: str, backend: str = DIRECTML) -> Placement:
    # The profile may be invalid JSON, since onnxruntime does not escape node names in it.
    nodes, copies = set(), set()
    for event in re.split(r'\{"cat" ?: ?', profile):
        name = re.search(r'"name" ?: ?"(.*)_kernel_time"', event, re.DOTALL)
        op = re.search(r'"op_name" ?: ?"([^"]*)"', event)
        provider = re.search(r'"provider" ?: ?"(\w*)"', event)
        # A copy to or from the GPU counts as the provider's, and computes nothing.
        if name and op and op[1].startswith("Memcpy"):
            copies.add(name[1])
        elif name and op and provider:
            nodes.add((name[1], op[1], provider[1] == backend))
    on_cpu = sorted((op, name) for name, op, on_provider in nodes if not on_provider)
    return len(nodes) - len(on_cpu), on_cpu, len(copies)
