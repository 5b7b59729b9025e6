"""Chooses the releases whose known faults are looked for."""

from .._env import history
from .._util import Version


def releases_for(dml: Version | None, ort: str | None) -> tuple[Version, Version]:
    """Fill in the last onnxruntime-directml, and a runtime's own DLL, whatever is installed."""
    runtime = (Version.of_wheel(ort) if ort else None) or history.LAST_DIRECTML_WHEEL
    return dml or history.series_of(runtime).directml, runtime
