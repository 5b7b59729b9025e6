"""kit.json, which says what a kit holds and how its application runs each model."""

from dataclasses import dataclass
from pathlib import Path

from .._application.abilities import Abilities
from .._application.session_options import SessionOptions
from .layout import MODELS

FORMAT = 1


@dataclass(frozen=True)
class PackedModel:
    name: str
    sha256: str  # that of the developer's model, before any path was taken out of it
    file: str | None  # as the next two, from the folder of its name. An application may have it.
    inputs: tuple[str, ...]
    cured: str | None  # a model that `fix` wrote
    session: SessionOptions
    abilities: Abilities
    file_sha256: str  # that of the one file that the application loads
    source: str | None  # where that lies in the application's folder, or else its name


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
    is_inside: bool  # whether it ships inside the application, and uses that one's files
    loaded_dll: str | None  # where a recording showed its DirectML.dll, in its folder
    onnxruntime: str  # the wheel
    tolerance: tuple[float, float] | None
    timeout: float | None
    session_timeout: float | None


def folder_of(home: Path, model: PackedModel) -> Path:
    return home / MODELS / model.name
