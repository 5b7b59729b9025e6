"""Reads and writes the pin file, which users commit to make the same pin on other machines."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ..._env.cache.release import Release
from ..._util import files, limits
from ..._util.errors import InputError
from ..._util.text import once_each, one_line
from ..._util.version import Version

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


@dataclass(frozen=True)
class Pin:
    directml: Release
    proof: Proof | None = None


def write_pin(path: Path, pin: Pin) -> None:
    files.write(path, (json.dumps({"format": FORMAT, **asdict(pin)}, indent=2) + "\n").encode())


def read_pin(path: Path) -> Pin:
    if not path.is_file():
        raise InputError(f"There is no pin file at {path}.\n{_AGAIN}")
    limits.require_within(path, limits.SETTINGS_FILE, _AGAIN)
    try:
        fields = json.loads(path.read_bytes(), object_pairs_hook=once_each)
        if not isinstance(version := fields["format"], int):
            raise ValueError(f"its format is {version!r}, and has to be the number {FORMAT}")
        if version != FORMAT:
            raise InputError(
                f"{path} has format {version!r}, and this dmlbisect reads format {FORMAT}.\n"
                "Upgrade dmlbisect."
            )
        pin = TypeAdapter(Pin).validate_python(fields)
        Version.parse(pin.directml.version)
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (LookupError, TypeError):
        problem = "it names no format"
    except (ValueError, RecursionError) as error:
        problem = str(error)
    else:
        return pin
    raise InputError(f"{path} is not a valid pin file ({one_line(problem)}).\n{_AGAIN}")
