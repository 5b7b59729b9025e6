"""NAME.session.json, which says how the application runs NAME.onnx."""

from dataclasses import dataclass, make_dataclass
from pathlib import Path
from typing import Any, Final, Literal

from pydantic import ConfigDict

from .._util import InputError
from .._util.stored import read_stored, write_stored
from .session_options import OPTIONS, SessionOptions

FORMAT = 1
FASTEST: Final = "fastest"
_ADVICE = "Correct it, or make it again with `dmlbisect capture`."


@dataclass(frozen=True)
class Event:
    """What a program did with one of its sessions."""

    does: Literal["make", "run", "release"]
    session: int
    model: str | None = None  # for "make": another model of the capture, or None for this one
    threads: tuple[int, ...] = ()  # for "make": those that ran it


@dataclass(frozen=True, kw_only=True)
class Recorded:
    """What happened in the program. docs/formats.md describes each field."""

    format: Literal[1] = 1
    folder: str
    sessions: tuple[str, ...]
    runs: int
    kept: int
    model_sha256: str
    key: str
    added: str
    language: str | None = None
    dll: str | None = None
    dll_sha256: str | None = None
    failure: Literal["error", "crash"] | None = None
    where: str = ""
    error: str = ""
    exit_code: int | None = None
    fell_back: bool = False
    order: tuple[Event, ...] = ()


@dataclass(frozen=True)
class SessionFile:
    """docs/formats.md describes each field."""

    inputs: tuple[str, ...] = ()
    adapter: int | Literal["fastest"] | None = None
    source: str | None = None
    environment: str | None = None
    onnxruntime: str | None = None
    notes: tuple[str, ...] = ()
    dll: str | None = None
    recorded: Recorded | None = None

    @property
    def options(self) -> SessionOptions:
        return SessionOptions.parse(vars(self))

    def write_beside(self, model: Path) -> None:
        write_stored(beside(model, ".session.json"), self, FORMAT)


# The whole file, which also has a field for each session option.
WithOptions: Any = make_dataclass(
    "WithOptions",
    [(option.name, option.kind | None, None) for option in OPTIONS.values()],
    bases=(SessionFile,),
    namespace={"__pydantic_config__": ConfigDict(extra="forbid", coerce_numbers_to_str=True)},
    frozen=True,
)


def beside(model: Path, ending: str) -> Path:
    """Return a file that goes with the model. A cured model takes those of its original."""
    own = model.with_name(model.stem + ending)
    return own if own.exists() else model.with_name(model.stem.removesuffix(".dml") + ending)


def session_file_of(model: Path) -> SessionFile | None:
    if not (model.name and (path := beside(model, ".session.json")).is_file()):
        return None
    found: SessionFile = read_stored(path, WithOptions, FORMAT, "session file", _ADVICE)
    try:
        found.options  # noqa: B018
    except InputError as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}\n{_ADVICE}") from None
    return found


def order_of(model: Path) -> tuple[Event, ...]:
    """Return what the program did with this model and its others, if it had any."""
    about = session_file_of(model)
    return about.recorded.order if about and about.recorded else ()
