"""NAME.session.json, which says how the application runs NAME.onnx."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import ConfigDict, with_config

from ..._env.providers import DIRECTML
from ..._env.sandbox.installed import in_folder
from ..._search.options import RunOptions
from ..._trial.session_options import SessionOptions
from ..._util.errors import InputError
from ..._util.progress import Progress
from ..._util.stored import read_stored, write_stored

FORMAT = 1
_ADVICE = "Correct it, or make it again with `dmlbisect capture`."


@with_config(ConfigDict(extra="forbid", coerce_numbers_to_str=True))
@dataclass(frozen=True)
class SessionFile:
    """docs/formats.md describes each field."""

    inputs: tuple[str, ...] = ()
    session: dict[str, str] = field(default_factory=dict)
    free_dims: dict[str, int] = field(default_factory=dict)
    optimisation: str | None = None
    provider_options: dict[str, str] = field(default_factory=dict)
    io_binding: bool = False
    adapter: int | None = None
    source: str | None = None
    environment: str | None = None
    onnxruntime: str | None = None
    notes: tuple[str, ...] = ()

    @property
    def options(self) -> SessionOptions:
        given = self.session, self.provider_options, self.free_dims
        session, provider, sizes = ([f"{k}={v}" for k, v in each.items()] for each in given)
        return SessionOptions.parse(session, provider, sizes, self.optimisation, self.io_binding)

    def write_beside(self, model: Path) -> None:
        write_stored(beside(model, ".session.json"), self, FORMAT)


def beside(model: Path, ending: str) -> Path:
    """Return a file that goes with the model. A cured model takes those of its original."""
    own = model.with_name(model.stem + ending)
    return own if own.exists() else model.with_name(model.stem.removesuffix(".dml") + ending)


def session_file_of(model: Path) -> SessionFile | None:
    if not (model.name and (path := beside(model, ".session.json")).is_file()):
        return None
    found = read_stored(path, SessionFile, FORMAT, "session file", _ADVICE)
    try:
        found.options  # noqa: B018
    except InputError as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}\n{_ADVICE}") from None
    return found


def as_captured(options: RunOptions, progress: Progress) -> RunOptions:
    """Fill in from the model's session file what the flags leave open."""
    model, places = options.model, options.places
    if not model or options.command or not (found := session_file_of(model)):
        return options
    for note in found.notes:
        progress.say(f"{model.name}: {note}")
    own, adapter = found.options, None if found.adapter is None else str(found.adapter)
    if options.provider is not DIRECTML:
        own, adapter = replace(own, provider=()), None
    elif found.environment and not (places.python or places.app_dir):
        # The folder is only read. No program that a file names is ever started.
        there = in_folder(Path(found.environment), "")
        places = replace(places, app_dir=Path(found.environment) if there else None)
    given = options.inputs or options.shapes or options.seed is not None
    return replace(
        options,
        inputs=options.inputs if given else tuple(str(model.parent / n) for n in found.inputs),
        session=options.session.over(own),
        adapter=options.adapter or adapter,
        places=places,
    )
