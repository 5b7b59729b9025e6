"""Reads and writes the JSON files that users keep, each of which carries its format's version."""

import json
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from . import files, limits
from .errors import InputError
from .text import once_each, one_line

T = TypeVar("T")
_adapter: Any = cache(TypeAdapter)


def write_stored(path: Path, content: Any, version: int) -> None:
    text = json.dumps({"format": version, **asdict(content)}, indent=2)
    files.write(path, f"{text}\n".encode())


def read_stored(path: Path, kind: type[T], version: int, what: str, advice: str) -> T:
    limits.require_within(path, limits.SETTINGS_FILE, advice)
    return parse_stored(path.read_bytes(), path, kind, version, what, advice)


def parse_stored(
    content: bytes, path: Path, kind: type[T], version: int, what: str, advice: str
) -> T:
    try:
        fields = json.loads(content, object_pairs_hook=once_each)
        if not isinstance(found := fields.pop("format"), int):
            raise ValueError(f"its format is {found!r}, and has to be the number {version}")
        if found != version:
            raise InputError(
                f"{path} has format {found!r}, and this dmlbisect reads format {version}.\n"
                "Upgrade dmlbisect."
            )
        found_content: T = _adapter(kind).validate_python(fields)
        return found_content
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (LookupError, TypeError, AttributeError):
        problem = "it names no format"
    except (ValueError, RecursionError) as error:
        problem = str(error)
    raise InputError(f"{path} is not a valid {what} ({one_line(problem)}).\n{advice}")
