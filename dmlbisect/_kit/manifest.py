"""kit.json, which says what a kit holds and how its application runs each model."""

from dataclasses import dataclass
from pathlib import Path

from .._application.session_options import SessionOptions

FORMAT = 1
HOME = "dmlbisect-kit"  # the folder beside check.cmd that holds all else
MANIFEST, APP, DLLS, MODELS, CACHE = "kit.json", "app", "dlls", "models", "cache"
REFERENCE = "reference"  # a run folder, beside each model's folder of files


@dataclass(frozen=True)
class PackedModel:
    name: str
    sha256: str
    file: str  # as the next, from the folder of its name
    inputs: tuple[str, ...]
    session: SessionOptions


@dataclass(frozen=True)
class Manifest:
    digest: str  # tells this kit from any other
    models: tuple[PackedModel, ...]
    budget: float
    catalogue: bool
    is_survey: bool  # whether the models are the catalogue's samples, which are only checked
    adapter: str | None  # the GPU that the application asks for
    is_native: bool  # whether it is no Python program
    library: str | None  # where its onnxruntime DLL lies in its folder
    directml: str | None  # the folder in DLLS that has its DLL, if APP or the wheel has not
    tolerance: tuple[float, float] | None
    timeout: float | None
    session_timeout: float | None


def folder_of(home: Path, model: PackedModel) -> Path:
    return home / MODELS / model.name
