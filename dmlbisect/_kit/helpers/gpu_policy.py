"""Opens a model in the way that the kit has found right on this machine, or else on the CPU."""

from __future__ import annotations

import contextlib
import functools
import os
import subprocess
import threading
from pathlib import Path
from typing import Any

from ..._worker.adapters import list_adapters

_NO_WINDOW, _SECONDS = 0x08000000, 1800
_TURNS = threading.RLock()


def open_session(kit: Any, model: Any, options: Any = None) -> Any:
    """The first call for a model runs the check. `options` are your own SessionOptions."""
    import onnxruntime

    options = options or onnxruntime.SessionOptions()
    with contextlib.suppress(Exception):
        if way := _ask(Path(kit).absolute(), Path(model).absolute(), onnxruntime):
            return _on_directml(way, model, options, onnxruntime)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _ask(kit: Path, model: Path, onnxruntime: Any) -> list[list[str]]:
    gpus = ",".join(f"{each.vendor_id:x}:{each.device_id:x}" for each in list_adapters())
    dll = Path(onnxruntime.__file__).with_name("capi") / "DirectML.dll"
    words: list[Any] = [kit / "dmlbisect-kit/python/python.exe", "-m", "dmlbisect._kit.ask", model]
    words += [f"--gpus={gpus}", f"--onnxruntime={onnxruntime.__version__}", f"--dll={dll}"]
    how: dict[str, Any] = {"cwd": kit.parent, "creationflags": _NO_WINDOW, "timeout": _SECONDS}
    streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    said = subprocess.check_output([*map(os.fspath, words)], encoding="utf-8", **how, **streams)
    return [line.split("\t") for line in said.splitlines()]


def _on_directml(way: list[list[str]], model: Any, options: Any, onnxruntime: Any) -> Any:
    provider = {line[1]: line[2] for line in way if line[0] == "option"}
    for name, *values in way:
        if name == "file":
            model = values[0]
        elif name == "adapter":
            provider["device_id"] = values[0]
        elif name == "entry":
            options.add_session_config_entry(*values)
        elif name == "level":
            options.graph_optimization_level = getattr(
                onnxruntime.GraphOptimizationLevel, values[0]
            )
    options.enable_mem_pattern = False
    with _TURNS:
        providers = [("DmlExecutionProvider", provider)]
        session = onnxruntime.InferenceSession(model, options, providers=providers)
    for name in ("run", "run_with_iobinding", "run_with_ort_values") if ["lock"] in way else ():
        setattr(session, name, functools.partial(_in_turn, getattr(session, name)))
    return session


def _in_turn(run: Any, *arguments: Any, **named: Any) -> Any:
    with _TURNS:
        return run(*arguments, **named)
