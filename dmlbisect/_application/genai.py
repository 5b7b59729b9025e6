"""The session options with which onnxruntime-genai runs a model of its folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._model.genai import CONFIG, genai_in
from .._util import InputError
from .._util.text import given_by
from .._worker.feeds import GRAPH_CAPTURE
from .session_options import SHARED, SessionOptions

# Earlier releases of GenAI have names of their own for these entries.
_SWITCHES = {
    "disable_cpu_ep_fallback": "session.disable_cpu_ep_fallback",
    "disable_quant_qdq": "session.disable_quant_qdq",
    "enable_quant_qdq_cleanup": "session.enable_quant_qdq_cleanup",
}


def as_genai_runs(model: Path) -> tuple[SessionOptions, str | None]:
    """Return the model's options, and the GPU that the configuration names."""
    if not ((found := genai_in(model.parent)) and model in found.models):
        return SessionOptions(), None
    given, is_shared = found.models[model], found.sharing == model
    try:
        providers = (each.items() for each in given.get("provider_options", []))
        directml: Any = next(
            (o for each in providers for name, o in each if name.lower() == "dml"), {}
        )
        # Graph capture allows the CPU to compute nothing but shapes.
        captures = is_shared and directml.get("enable_graph_capture") != "0"
        options = {
            "session": ({GRAPH_CAPTURE: "1"} if captures else {}) | _entries_in(given),
            "optimisation": given.get("graph_optimization_level"),
            "buffers": SHARED if is_shared else None,
        }
        gpu = directml.get("device_index")
        return SessionOptions.parse(options), None if gpu is None else given_by(CONFIG, gpu)
    except (InputError, TypeError, AttributeError, ValueError):
        raise InputError(
            f'The "session_options" in {model.parent / CONFIG} are not understood.\n'
            "Correct them, or name the .onnx file itself."
        ) from None


def _entries_in(given: Mapping[str, Any]) -> dict[str, str]:
    texts = {k: v for k, v in given.items() if isinstance(v, str) and "." in k}
    switches = {key: str(int(given[name])) for name, key in _SWITCHES.items() if name in given}
    return {**texts, **switches, **given.get("config_entries", {})}
