"""The session settings that are worth trying."""

from collections.abc import Iterator

from .._util import Version
from .session_options import SessionOptions

FUSION_OFF, METACOMMANDS_OFF = "graph fusion off", "metacommands off"
# Each is listed with the first onnxruntime that knows it. Run folders hold these names.
_WAYS = {
    FUSION_OFF: (SessionOptions((("ep.dml.disable_graph_fusion", "1"),)), "1.15.1"),
    "optimisations extended": (SessionOptions(optimisation="ORT_ENABLE_EXTENDED"), "1"),
    "optimisations basic": (SessionOptions(optimisation="ORT_ENABLE_BASIC"), "1"),
    "optimisations off": (SessionOptions(optimisation="ORT_DISABLE_ALL"), "1"),
    METACOMMANDS_OFF: (SessionOptions(provider=(("disable_metacommands", "true"),)), "1.16.3"),
}


def settings_named(name: str) -> SessionOptions:
    return _WAYS[name][0] if name in _WAYS else SessionOptions()


def settings_for(runtime: Version) -> Iterator[tuple[str, SessionOptions, str]]:
    """Yield each name with its settings, and the reason if `runtime` lacks them."""
    for name, (settings, first) in _WAYS.items():
        known = runtime >= Version.parse(first)
        yield name, settings, "" if known else f"it needs onnxruntime {first}"
