"""The session settings that are worth trying."""

from .session_options import SessionOptions

FUSION_OFF, METACOMMANDS_OFF = "graph fusion off", "metacommands off"
# Each is listed with the first onnxruntime that knows it. Run folders hold these names.
SETTINGS = {
    FUSION_OFF: (SessionOptions((("ep.dml.disable_graph_fusion", "1"),)), "1.15.1"),
    "optimisations extended": (SessionOptions(optimisation="ORT_ENABLE_EXTENDED"), "1"),
    "optimisations basic": (SessionOptions(optimisation="ORT_ENABLE_BASIC"), "1"),
    "optimisations off": (SessionOptions(optimisation="ORT_DISABLE_ALL"), "1"),
    METACOMMANDS_OFF: (SessionOptions(provider=(("disable_metacommands", "true"),)), "1.16.3"),
}


def settings_named(name: str) -> SessionOptions:
    return SETTINGS[name][0] if name in SETTINGS else SessionOptions()
