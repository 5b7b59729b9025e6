"""Reads and writes the pin file, which users commit to make the same pin on other machines."""

from dataclasses import dataclass
from pathlib import Path

from .._env.cache.release import Release
from .._util import InputError, Version
from .._util.stored import read_stored, write_stored

FORMAT = 1
DEFAULT_NAME = Path("dmlbisect-pin.json")
_AGAIN = "Restore it from version control, or make it again with `dmlbisect pin VERSION`."


@dataclass(frozen=True)
class Proof:
    """The setup under which a fresh process was seen to load the DLL."""

    onnxruntime: str
    adapter: str
    driver: str
    host: str
    model_sha256: str | None  # the hash of the model that was good in this setup, if one ran
    other_models_sha256: tuple[str, ...] = ()  # if several ran


@dataclass(frozen=True)
class Pin:
    directml: Release
    proof: Proof | None = None

    def __post_init__(self) -> None:
        Version.parse(self.directml.version)


def write_pin(path: Path, pin: Pin) -> None:
    write_stored(path, pin, FORMAT)


def read_pin(path: Path) -> Pin:
    if not path.is_file():
        raise InputError(f"There is no pin file at {path}.\n{_AGAIN}")
    return read_stored(path, Pin, FORMAT, "pin file", _AGAIN)
