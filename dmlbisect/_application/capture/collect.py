"""Turns what the recorder wrote into models, each with its inputs and its session file."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from ..._env.host.choice import local_path
from ..._env.providers import DIRECTML
from ..._env.workspace import file_errors_explained
from ..._model.checks import checked_graph
from ..._util import InputError, Progress, files, listed
from ..._util.text import one_line, unique_name
from ..._worker.state import state_pairs
from ..session_file import SessionFile, WithOptions
from ..session_options import MOST_THREADS, SHARED
from ..settings import FUSION_OFF, settings_named
from . import recorder
from .native.journal import replay_journals

RECORDINGS, ENVIRONMENT, LOCK = ".recording", "environment", "lock"
AS_RECORDED = "?"  # an environment that is known only once the program has imported onnxruntime
# These say where the program keeps its files, which is not how it runs them.
_LOCAL_ENTRIES = (recorder.WEIGHTS_FOLDER, "session.save_model_format")
_GPU_CHOICES = ("performance_preference", "device_filter")


@dataclass(frozen=True)
class Collected:
    models: dict[Path, SessionFile]
    notes: list[str]  # about what is not in them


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
    replay_journals(recordings)
    found, sessions = Collected({}, _notes_in(recordings)), [*_sessions(recordings)]
    taken = {file.name.lower().removesuffix(".onnx") for file in out.iterdir()}
    sources = {facts["source"] or "" for _, facts in sessions}
    # Pipelines keep each of their models as model.onnx, in a folder with its name.
    by_folder = sum(PureWindowsPath(source).stem == "model" for source in sources) > 1
    for folder, facts in sorted(sessions, key=lambda each: each[1]["time"]):
        source = PureWindowsPath(facts["source"] or "from-bytes")
        try:
            graph = checked_graph(folder / recorder.MODEL).graph
        except InputError as error:
            why = str(error).splitlines()[0].replace(str(folder / recorder.MODEL), "It")
            found.notes.append(f"{source.name} was left out. {why}")
            continue
        if not (graph.input or facts["source"]):  # GenAI makes such a session for its allocator.
            continue
        dims = [dim for value in graph.input for dim in value.type.tensor_type.shape.dim]
        stem = source.parent.name if source.stem == "model" and by_folder else ""
        name = unique_name(re.sub(r"\.", "_", stem or source.stem), taken)
        home = out
        if (weights := folder / recorder.WEIGHTS).is_dir():
            files.rename(weights, home := out / name)
        files.rename(folder / recorder.MODEL, model := home / f"{name}.onnx")
        feeds = sorted(folder.glob("*.npz"))
        inputs = [f"{name}.{n}.npz" if n > 1 else f"{name}.npz" for n in range(1, len(feeds) + 1)]
        for feed, target in zip(feeds, inputs, strict=True):
            files.rename(feed, home / target)
        denoted = {dim.denotation.lower(): dim.dim_param for dim in dims if dim.denotation}
        sizes = {denoted.get(k.lower()): size for k, size in facts["denotations"].items()}
        sizes |= facts["free_dims"]
        device = (provider := facts["provider_options"]).pop("device_id", "")
        notes = [*_notes_in(folder), *_notes_on(facts, "" in sizes, bool(feeds), bool(device))]
        shared, (threads, in_session) = _shared_in(folder), _overlaps_in(folder)
        entries = {k: v for k, v in facts["config"].items() if k not in _LOCAL_ENTRIES}
        entries |= settings_named(FUSION_OFF).config if facts.get("saves") else ()
        site = local_path(facts["site"]) if environment == AS_RECORDED and "site" in facts else None
        inputs_of, outputs_of = (
            [value.name for value in side] for side in (graph.input, graph.output)
        )
        unnamed = dict(shared.items() - state_pairs(inputs_of, outputs_of, {}).items())
        found.models[model] = WithOptions(
            inputs=tuple(inputs),
            session=entries,
            free_dims={
                d.dim_param: sizes[d.dim_param] for d in dims if d.dim_param in {*sizes} - {""}
            },
            optimisation=None if (level := facts["optimisation"]) == "ORT_ENABLE_ALL" else level,
            provider_options={k: v for k, v in provider.items() if k not in _GPU_CHOICES},
            io_binding=any(feed.stem.endswith("-bound") for feed in feeds),
            buffers=SHARED if shared else None,
            carry=unnamed or None,
            threads=min(threads, MOST_THREADS) if threads > 1 else None,
            sessions=SHARED if in_session > 1 else None,
            adapter=int(device) if device.isdecimal() else None,
            source=facts["source"] and str(local_path(facts["source"])),
            environment=(site and str(site)) if environment == AS_RECORDED else environment or None,
            onnxruntime=facts["onnxruntime"],
            notes=tuple(notes),
        )
        found.models[model].write_beside(model)
    files.remove(recordings / ENVIRONMENT)
    return found


def _sessions(recordings: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    for file in recordings.glob(f"*/{recorder.SESSION}"):
        if content := file.read_bytes():  # A process may have been killed while it wrote.
            yield file.parent, json.loads(content)


def _shared_in(folder: Path) -> dict[str, str]:
    file = folder / recorder.SHARED
    pairs: dict[str, str] = json.loads(file.read_bytes() or "{}") if file.is_file() else {}
    return pairs


def _overlaps_in(folder: Path) -> tuple[int, int]:
    """Return the most runs that went on at once beside this session's: in all, and in itself."""
    marks = [file.name.split("-")[1:] for file in folder.glob(f"{recorder.OVERLAP}-*")] or [
        ["1"] * 2
    ]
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
