"""Runs a session on flat arrays. repro.py gets a copy of these functions when it is written.

A sequence `x` is the arrays `x.length`, `x[0]`, `x[1]` and so on. NumPy has no bfloat16, so such a
tensor is held as float32.
"""

from __future__ import annotations

import ctypes
from typing import Any

BFLOAT16 = "tensor(bfloat16)"
# NumPy's type for each of ONNX's element types. That of bfloat16 holds its bits.
DTYPES = {1: "f4", 2: "u1", 3: "i1", 4: "u2", 5: "i2", 6: "i4", 7: "i8", 9: "?", 10: "f2"}
DTYPES.update({11: "f8", 12: "u4", 13: "u8", 16: "u2"})


def outputs_of(
    session: Any,
    arrays: dict[str, Any],
    device: str | None,
    shared: dict[str, str] | None = None,
    adapter: int = 0,
) -> dict[str, Any]:
    """Run once. With a `device`, the run uses IO binding, and leaves its outputs there.

    Each output in `shared` is then written into the buffer of the input that it names, on the
    GPU `adapter`.
    """
    import onnxruntime

    feed, outputs = as_feed(session, arrays), session.get_outputs()
    for name in (shared := shared or {}).values():
        feed[name] = onnxruntime.OrtValue.ortvalue_from_numpy(feed[name].copy(), device, adapter)
    options = onnxruntime.RunOptions()
    # A captured graph would be replayed on the buffers of an earlier feed.
    options.add_run_config_entry("gpu_graph_id", "-1")
    if device or any(output.type == BFLOAT16 for output in outputs):
        values = run_bound(session, feed, device or "cpu", options, shared)
    else:
        values = session.run(None, feed, options)
    return {k: v for o, value in zip(outputs, values) for k, v in flatten(o.name, value).items()}


def binding_device(settings: dict[str, Any]) -> str | None:
    """Return where bound outputs go. Python can name DirectML's memory from onnxruntime 1.16 on."""
    import onnxruntime

    if not (settings.get("io_binding") or settings.get("buffers") == "shared"):
        return None
    is_named = int(onnxruntime.__version__.split(".")[1]) >= 16
    return "dml" if is_named and settings["backend"] == "DmlExecutionProvider" else "cpu"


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


def run_bound(
    session: Any, feed: dict[str, Any], device: str, options: Any, shared: dict[str, str]
) -> list[Any]:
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
    session.run_with_iobinding(binding, options)
    if all(output.type != BFLOAT16 for output in outputs):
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
