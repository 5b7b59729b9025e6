"""Turns what the recorders wrote into models, each with its inputs and its session file."""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path, PureWindowsPath
from typing import Any

from onnx import GraphProto

from ..._env.host.choice import local_path
from ..._env.providers import DIRECTML
from ..._env.sandbox.application import language_of
from ..._env.sandbox.installed import Installed, in_folder, system_dll
from ..._env.workspace import file_errors_explained
from ..._model.checks import checked_graph
from ..._model.inputs.arrays import npz_bytes
from ..._util import InputError, Progress, counted, files, listed
from ..._util.text import one_line, unique_name
from ..._worker.state import state_pairs
from ..session_file import FASTEST, Recorded, SessionFile, WithOptions
from ..session_options import MOST_THREADS, SHARED
from ..settings import FUSION_OFF, settings_named
from . import store
from .journal import Life, lives_in
from .mishaps import OUTSIDE, Mishap, is_crash, mishap_of
from .order import Use, order_around
from .runs import Run, files_of_runs, first_feeds, runs_in

RECORDINGS, ENVIRONMENT, LOCK, EXIT = ".recording", "environment", "lock", "exit"
ALL_RUNS = ".runs"
AS_RECORDED = "?"  # an environment that is known only once the program has imported onnxruntime
# These say where the program keeps its files, which is not how it runs them.
_LOCAL_ENTRIES = (store.WEIGHTS_FOLDER, "session.save_model_format")
_GPU_CHOICES = ("performance_preference", "device_filter")


@dataclass(frozen=True)
class Collected:
    models: dict[Path, SessionFile]
    notes: list[str]  # about what is not in them
    exit_code: int | None  # the program's own, if it was seen to end


@dataclass(frozen=True)
class _Session:
    """All sessions of one model with the same options."""

    folder: Path
    facts: dict[str, Any]
    lives: Sequence[Life]
    runs: Sequence[Run]
    mishap: Mishap | None = None

    @property
    def on_directml(self) -> bool:
        return DIRECTML.backend in self.facts["providers"]


def finish_stranded(folder: Path, progress: Progress) -> None:
    """Collect a recording whose `capture` was ended before it could, as by a closed terminal."""
    if os.path.isfile(mark := folder / RECORDINGS / ENVIRONMENT):
        with file_errors_explained(), files.locked(mark.with_name(LOCK), str(folder), progress):
            if mark.is_file():
                progress.say(f"The capture in {folder} was cut short. Finishing its files.")
                for note in collect(folder).notes:
                    progress.say(note)
        files.remove(mark.parent)


def collect(out: Path) -> Collected:
    """Move the recordings into `out`, in the order in which their sessions were made."""
    environment = ((recordings := out / RECORDINGS) / ENVIRONMENT).read_text("utf-8")
    ending = file.read_text() if (file := recordings / EXIT).is_file() else ""
    sessions = _with_mishaps(_sessions_in(out), code := int(ending) if ending else None)
    found, uses = Collected({}, _notes_in(recordings), code), list[Use]()
    taken = {file.name.lower().removesuffix(".onnx") for file in out.iterdir()}
    sources = {session.facts["source"] or "" for session in sessions}
    # Pipelines keep each of their models as model.onnx, in a folder with its name.
    by_folder = sum(PureWindowsPath(source).stem == "model" for source in sources) > 1
    found_in = cache(partial(in_folder, where=""))
    for session in sessions:
        folder, source = session.folder, PureWindowsPath(session.facts["source"] or "from-bytes")
        try:
            graph = checked_graph(folder / store.MODEL).graph
        except InputError as error:
            why = str(error).splitlines()[0].replace(str(folder / store.MODEL), "It")
            found.notes.append(f"{source.name} was left out. {why}")
            continue
        if not (graph.input or session.facts["source"]):  # GenAI makes one for its allocator.
            continue
        stem = source.parent.name if source.stem == "model" and by_folder else ""
        name, home = unique_name(re.sub(r"\.", "_", stem or source.stem), taken), out
        if (weights := folder / store.WEIGHTS).is_dir():
            files.rename(weights, home := out / name)
        files.rename(folder / store.MODEL, model := home / f"{name}.onnx")
        about = _session_file(session, graph, _written_feeds(session, model))
        about = _placed(about, session, environment, found_in)
        if session.on_directml and session.lives:
            about = replace(about, recorded=_recorded(session, model, out, code))
            uses += _uses_of(session, model)
        found.models[model] = about
    for model, about in found.models.items():
        if about.recorded:
            # Another model's own failure would be taken for this one's.
            sound = [u for u in uses if u.model == model or not _has_failed(found.models[u.model])]
            recorded = replace(about.recorded, order=order_around(model, sound))
            found.models[model] = replace(about, recorded=recorded)
        found.models[model].write_beside(model)
    files.remove(recordings / ENVIRONMENT)
    if not any(about.recorded for about in found.models.values()):
        files.remove(out / ALL_RUNS)
    return found


def _sessions_in(out: Path) -> list[_Session]:
    recordings, of_session = out / RECORDINGS, dict[str, list[Run]]()
    lives = lives_in(recordings)
    (out / ALL_RUNS).mkdir(exist_ok=True)
    for file in files_of_runs(recordings):
        files.rename(file, out / ALL_RUNS / file.name)
    for run in runs_in(files_of_runs(out / ALL_RUNS)):
        of_session.setdefault(run.session, []).append(run)
    found = []
    for folder, facts in sorted(_folders(recordings), key=lambda each: each[1]["time"]):
        own = [life for life in lives if life.folder == folder]
        runs = [run for life in own for run in of_session.get(life.name, ())]
        found.append(_Session(folder, facts, own, sorted(runs, key=lambda run: run.time)))
    return found


def _with_mishaps(sessions: Sequence[_Session], exit_code: int | None) -> list[_Session]:
    """A crash outside any call may be the doing of any session."""
    lives = [life for session in sessions if session.on_directml for life in session.lives]
    found = [replace(s, mishap=mishap_of(s.lives, s.runs, lives, exit_code)) for s in sessions]
    if is_crash(exit_code) and not any(session.mishap for session in found):
        return [replace(session, mishap=Mishap(OUTSIDE)) for session in found]
    return found


def _uses_of(session: _Session, model: Path) -> Iterator[Use]:
    for life in session.lives:
        yield Use(model, life, [run for run in session.runs if run.session == life.name])


def _has_failed(about: SessionFile) -> bool:
    recorded = about.recorded
    return bool(recorded and recorded.failure and recorded.where != OUTSIDE)


def _written_feeds(session: _Session, model: Path) -> list[str]:
    """Write the first feeds beside the model. The recorder of 0.1 left them as files."""
    stranded, runs = sorted(session.folder.glob("*.npz")), first_feeds(session.runs)
    numbers = range(1, len(stranded or runs) + 1)
    names = [f"{model.stem}.{n}.npz" if n > 1 else f"{model.stem}.npz" for n in numbers]
    for file, name in zip(stranded, names, strict=False):
        files.rename(file, model.with_name(name))
    for run, name in zip(runs, names, strict=False):
        files.write(model.with_name(name), npz_bytes(run.feed()))
    return names


def _session_file(session: _Session, graph: GraphProto, inputs: Sequence[str]) -> SessionFile:
    folder, facts = session.folder, session.facts
    dims = [dim for value in graph.input for dim in value.type.tensor_type.shape.dim]
    denoted = {dim.denotation.lower(): dim.dim_param for dim in dims if dim.denotation}
    sizes = {denoted.get(k.lower()): size for k, size in facts["denotations"].items()}
    sizes |= facts["free_dims"]
    device = (provider := {**facts["provider_options"]}).pop("device_id", "")
    notes = [*_notes_in(folder), *_notes_on(facts, "" in sizes, bool(inputs), bool(device))]
    shared, (threads, in_session) = _shared_in(folder), _overlaps_in(folder)
    entries = {k: v for k, v in facts["config"].items() if k not in _LOCAL_ENTRIES}
    entries |= settings_named(FUSION_OFF).config if facts.get("saves") else ()
    sides = ([value.name for value in side] for side in (graph.input, graph.output))
    unnamed = dict(shared.items() - state_pairs(next(sides), next(sides), {}).items())
    takes_fastest = facts.get("added") in ("by name", "by preference")
    takes_fastest &= provider.get(_GPU_CHOICES[0]) != "minimum_power"
    about: SessionFile = WithOptions(
        inputs=tuple(inputs),
        session=entries,
        free_dims={d.dim_param: sizes[d.dim_param] for d in dims if d.dim_param in {*sizes} - {""}},
        optimisation=None if (level := facts["optimisation"]) == "ORT_ENABLE_ALL" else level,
        provider_options={k: v for k, v in provider.items() if k not in _GPU_CHOICES},
        io_binding=any(run.is_bound for run in session.runs),
        buffers=SHARED if shared else None,
        carry=unnamed or None,
        threads=min(threads, MOST_THREADS) if threads > 1 else None,
        sessions=SHARED if in_session > 1 else None,
        released=True if session.mishap and session.mishap.follows_release else None,
        adapter=int(device) if device.isdecimal() else FASTEST if takes_fastest else None,
        source=facts["source"] and str(local_path(facts["source"])),
        onnxruntime=facts["onnxruntime"],
        notes=(*notes, *_left_out(session)),
    )
    return about


def _placed(
    about: SessionFile,
    session: _Session,
    environment: str,
    found_in: Callable[[Path], Installed | None],
) -> SessionFile:
    """Add where the program's onnxruntime is, and its DirectML.dll if that is elsewhere."""
    site, life = session.facts.get("site"), next(iter(session.lives), None)
    library = local_path(life.library) if life and life.library else None
    folder = Path(environment) if environment not in ("", AS_RECORDED) else None
    if environment == AS_RECORDED and site:
        folder = local_path(site)
    is_system = library and library == system_dll(library.name)
    loaded, usual = _dll_of(session), found_in(folder) if folder else None
    if library and library.is_file() and not (is_system or (usual and usual.binaries)):
        usual = found_in(folder := library.parent)
    is_other = loaded and usual and not (usual.dll and usual.dll.samefile(loaded))
    return replace(
        about, environment=str(folder) if folder else None, dll=str(loaded) if is_other else None
    )


def _dll_of(session: _Session) -> Path | None:
    loaded = (local_path(life.dll) for life in session.lives if life.dll)
    return next(filter(Path.is_file, loaded), None)


def _recorded(session: _Session, model: Path, out: Path, exit_code: int | None) -> Recorded:
    dll, mishap = _dll_of(session), session.mishap
    recorded = Recorded(
        folder=Path(os.path.relpath(out / ALL_RUNS, model.parent)).as_posix(),
        sessions=tuple(life.name for life in session.lives),
        runs=_count_of(session),
        kept=sum(run.is_kept for run in session.runs),
        model_sha256=files.digest(model),
        key=session.facts["key"],
        added=session.facts.get("added", "by name"),
        language=_language_of(session),
        dll=str(dll) if dll else None,
        dll_sha256=files.digest(dll) if dll else None,
        exit_code=exit_code,
        fell_back=any(life.fell_back for life in session.lives),
    )
    if not mishap:
        return recorded
    recorded = replace(recorded, where=mishap.where, error=mishap.error)
    return replace(recorded, failure="error" if mishap.error else "crash")


def _language_of(session: _Session) -> str | None:
    if "site" in session.facts:
        return "Python"
    return language_of(local_path(session.lives[0].library))


def _count_of(session: _Session) -> int:
    """Count the runs that onnxruntime took. The last of each session is always on record."""
    lasts = {run.session: run.place for run in sorted(session.runs, key=lambda run: run.place)}
    return sum(lasts.values()) - sum(run.is_refused for run in session.runs)


def _left_out(session: _Session) -> Iterator[str]:
    count, kept = _count_of(session), sum(run.is_kept for run in session.runs)
    if kept < count:
        yield (
            f"{count - kept} of its {counted(count, 'run')} could not be kept, within --max-size "
            "and the time for reading the GPU's memory. Those most likely to fail were kept."
        )


def _folders(recordings: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    for file in recordings.glob(f"*/{store.SESSION}"):
        if content := file.read_bytes():  # A process may have been killed while it wrote.
            yield file.parent, json.loads(content)


def _shared_in(folder: Path) -> dict[str, str]:
    file = folder / store.SHARED
    pairs: dict[str, str] = json.loads(file.read_bytes() or "{}") if file.is_file() else {}
    return pairs


def _overlaps_in(folder: Path) -> tuple[int, int]:
    """Return the most runs that went on at once beside this session's: in all, and in itself."""
    marks = [file.name.split("-")[1:] for file in folder.glob(f"{store.OVERLAP}-*")] or [["1"] * 2]
    return max(int(mark[0]) for mark in marks), max(int(mark[1]) for mark in marks)


def _notes_in(folder: Path) -> list[str]:
    return [one_line(file.read_text("utf-8")) for file in sorted(folder.glob("*.note"))]


def _notes_on(facts: dict[str, Any], unnamed: bool, fed: bool, has_device: bool) -> Iterator[str]:
    if not fed:
        yield "No feed of this session was recorded, so its inputs will be generated."
    if DIRECTML.backend not in facts["providers"]:
        yield "The program did not ask for DirectML here. Delete the model to leave it out."
    if facts.get("saves"):
        yield "The program saves the optimised model, which turns fusion off. It is off here too."
    if facts["unrecorded"]:
        yield f"The program also calls {listed(facts['unrecorded'])}, which is not replayed."
    if unnamed:
        yield "The program fixes a dimension that has a denotation and no name. It is left free."
    if not has_device and facts["provider_options"].get(_GPU_CHOICES[0]) == "minimum_power":
        yield "The program asks for the GPU that uses least power. Name that one with --adapter."
