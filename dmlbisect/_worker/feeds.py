"""Runs a session on flat arrays. repro.py gets a copy of these functions when it is written.

A sequence `x` is the arrays `x.length`, `x[0]`, `x[1]` and so on. NumPy has no bfloat16, so such a
tensor is held as float32.
"""

from __future__ import annotations

import ctypes
import functools
import threading
from typing import Any

from .opening import DIRECTML, open_session

GRAPH_CAPTURE = "ep.dml.enable_graph_capture"
BFLOAT16 = "tensor(bfloat16)"
# NumPy's type for each of ONNX's element types. That of bfloat16 holds its bits.
DTYPES = {1: "f4", 2: "u1", 3: "i1", 4: "u2", 5: "i2", 6: "i4", 7: "i8", 9: "?", 10: "f2"}
DTYPES.update({11: "f8", 12: "u4", 13: "u8", 16: "u2"})
# y = Identity(x), for any shape. The element type takes the place of each "??".
IDENTITY = (
    "08073a2b0a100a017812017922084964656e746974791201675a090a017812040a0208??"
    "62090a017912040a0208??4202100d"
)
_MOST_GRAPHS = 8


def outputs_of(
    session: Any, arrays: dict[str, Any], settings: dict[str, Any], shared: dict[str, str]
) -> dict[str, Any]:
    """Run once. Each output in `shared` is written into the buffer of the input that it names."""
    feed, outputs = as_feed(session, arrays), session.get_outputs()
    device, adapter = binding_device(settings), settings.get("adapter", 0)
    captures = device == "dml" and settings["config"].get(GRAPH_CAPTURE) == "1"
    if captures and (graph := graph_for(session, feed)):
        values = graph.run(session, feed, shared, adapter)
    elif device or any(output.type == BFLOAT16 for output in outputs):
        for name in shared.values():
            feed[name] = buffer_of(feed[name], device or "cpu", adapter)
        binding = bound(session, feed, device or "cpu", shared)
        values = run_bound(session, binding, run_options(-1))
    else:
        values = session.run(None, feed, run_options(-1))
    return {k: v for o, value in zip(outputs, values) for k, v in flatten(o.name, value).items()}


class CapturedGraph:
    """The first run captures it. Each later one fills the same buffers anew, and replays it."""

    def __init__(self, number: int) -> None:
        self._options, self._binding = run_options(number), None
        self._buffers: dict[str, Any] = {}

    def run(
        self, session: Any, feed: dict[str, Any], shared: dict[str, str], adapter: int
    ) -> list[Any]:
        for name, array in feed.items():
            self._buffers[name] = buffer_of(array, "dml", adapter, self._buffers.get(name))
        self._binding = self._binding or bound(session, self._buffers, "dml", shared)
        return run_bound(session, self._binding, self._options)


def graph_for(session: Any, feed: dict[str, Any]) -> CapturedGraph | None:
    """Return the session's graph for these shapes, if the GPU's memory can hold the feed."""
    if not all(getattr(each, "size", 0) and each.dtype.kind in "biuf" for each in feed.values()):
        return None
    graphs: dict[object, CapturedGraph] = vars(session).setdefault("captured_graphs", {})
    shapes = frozenset((name, array.shape) for name, array in feed.items())
    if shapes not in graphs and len(graphs) < _MOST_GRAPHS:
        graphs[shapes] = CapturedGraph(len(graphs) + 1)
    return graphs.get(shapes)


def run_options(graph: int) -> Any:
    """With a `graph` of -1, none is captured or replayed."""
    import onnxruntime

    (options := onnxruntime.RunOptions()).add_run_config_entry("gpu_graph_id", str(graph))
    return options


def buffer_of(array: Any, device: str, adapter: int, old: Any = None) -> Any:
    """Copy an array to a device. ortvalue_from_numpy takes the first GPU, whichever is named."""
    import onnxruntime

    value = onnxruntime.OrtValue.ortvalue_from_numpy(array.copy())
    if device == "cpu":
        return value
    element_type = next(number for number, dtype in DTYPES.items() if array.dtype == dtype)
    return moved(value, element_type, device, adapter, old)


def moved(value: Any, element_type: int, device: str, adapter: int, old: Any = None) -> Any:
    """Copy an OrtValue by a run on the GPU `adapter`: into the `old` one, or else a new one."""
    session = copier(element_type, adapter, threading.get_ident())
    (binding := session.io_binding()).bind_ortvalue_input("x", value)
    if old:
        binding.bind_ortvalue_output("y", old)
    else:
        binding.bind_output("y", device)
    session.run_with_iobinding(binding, run_options(-1))
    binding.synchronize_outputs()
    return old or binding.get_outputs()[0]


@functools.lru_cache(None)
def copier(element_type: int, adapter: int, thread: int) -> Any:
    model = bytes.fromhex(IDENTITY.replace("??", f"{element_type:02x}"))
    return open_session(model, adapter, {"backend": DIRECTML})


def binding_device(settings: dict[str, Any]) -> str | None:
    """Return where bound outputs go. Python can name DirectML's memory from onnxruntime 1.16 on."""
    import onnxruntime

    if not (settings.get("io_binding") or settings.get("buffers") == "shared"):
        return None
    is_named = int(onnxruntime.__version__.split(".")[1]) >= 16
    return "dml" if is_named and settings["backend"] == DIRECTML else "cpu"


def why_not_fed(session: Any) -> str:
    """Say what onnxruntime's Python package can't pass to or from this session, and what helps."""
    import onnxruntime

    inputs = {each.type for each in session.get_inputs()}
    outputs = {each.type for each in session.get_outputs()}
    typed = "ortvalue_from_numpy_with_onnx_type"
    if BFLOAT16 in inputs and not hasattr(onnxruntime.OrtValue, typed):
        return "a bfloat16 input needs onnxruntime 1.20 or later.\nGive such an --ort."
    unbound = any("seq(" in each or "string" in each for each in inputs)
    if BFLOAT16 in outputs and (unbound or not all(each.startswith("tensor(") for each in outputs)):
        return (
            "Python can't read a bfloat16 output beside a sequence, a map or an input of strings."
            "\nCast that output to float in the model."
        )
    return ""


def as_feed(session: Any, arrays: dict[str, Any]) -> dict[str, Any]:
    import numpy as np
    import onnxruntime

    feed = dict(arrays)
    for wanted in session.get_inputs():
        if "seq(" in wanted.type and (name := f"{wanted.name}.length") in feed:
            feed[wanted.name] = [feed.pop(f"{wanted.name}[{n}]") for n in range(feed.pop(name))]
        elif wanted.type == BFLOAT16:
            bits = np.array(feed[wanted.name].view(np.uint32) >> 16, np.uint16)
            feed[wanted.name] = onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, 16)
    return feed


def bound(session: Any, feed: dict[str, Any], device: str, shared: dict[str, str]) -> Any:
    import numpy as np

    binding, outputs = session.io_binding(), session.get_outputs()
    for name, value in feed.items():
        is_array = isinstance(value, np.ndarray)
        (binding.bind_cpu_input if is_array else binding.bind_ortvalue_input)(name, value)
    for output in outputs:
        kind = output.type
        is_plain = kind.startswith("tensor(") and kind != BFLOAT16 and "str" not in kind
        if output.name in shared:
            binding.bind_ortvalue_output(output.name, feed[shared[output.name]])
        else:
            binding.bind_output(output.name, device if is_plain else "cpu")
    return binding


def run_bound(session: Any, binding: Any, options: Any) -> list[Any]:
    session.run_with_iobinding(binding, options)
    if all(output.type != BFLOAT16 for output in session.get_outputs()):
        return list(binding.copy_outputs_to_cpu())
    return [array_of(value) for value in binding.get_outputs()]


def array_of(value: Any) -> Any:
    """Copy an OrtValue into NumPy."""
    import numpy as np

    if value.data_type() != BFLOAT16:
        return np.array(value.numpy())
    size = 2 * int(np.prod(value.shape()))
    bits = np.frombuffer(ctypes.string_at(value.data_ptr(), size) if size else b"", np.uint16)
    return (bits.astype(np.uint32) << 16).view(np.float32).reshape(value.shape())


def flatten(name: str, value: Any) -> dict[str, Any]:
    """Flatten sequences, maps and optional values into named arrays."""
    import numpy as np

    if isinstance(value, list):
        parts = {".length": len(value), **{f"[{n}]": item for n, item in enumerate(value)}}
        return {k: v for end, part in parts.items() for k, v in flatten(name + end, part).items()}
    if isinstance(value, dict):
        keys, values = sorted(value), [value[key] for key in sorted(value)]
        return {f"{name}.keys": np.array(keys), f"{name}.values": np.array(values)}
    array = np.asarray(value)
    return {} if value is None else {name: array.astype(str) if array.dtype == object else array}
