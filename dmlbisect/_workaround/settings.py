"""The session settings that are worth trying."""

from collections.abc import Iterator

from .._core.version import Version
from .._worker.protocol import Settings

_LEVELS = {"ORT_ENABLE_EXTENDED": "extended", "ORT_ENABLE_BASIC": "basic", "ORT_DISABLE_ALL": "off"}


def settings_for(runtime: Version) -> Iterator[tuple[str, Settings, str]]:
    """Each with its name and, if `runtime` would silently ignore it, why it can't be tried."""

    def lacks(first: str) -> str:
        return f"it needs onnxruntime {first}" if runtime < Version.parse(first) else ""

    yield "graph fusion off", Settings({"ep.dml.disable_graph_fusion": "1"}), lacks("1.15.1")
    for level, word in _LEVELS.items():
        yield f"optimisations {word}", Settings(optimisation=level), ""
    yield "metacommands off", Settings(provider={"disable_metacommands": "true"}), lacks("1.16.3")
