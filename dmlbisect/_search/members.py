"""Turns the models and folders that were named into a list of models, each with its options."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from .._application.capture.collect import finish_stranded
from .._application.genai import as_genai_runs
from .._application.session_file import SessionFile, beside, order_of, session_file_of
from .._env.places import Places
from .._env.providers import DIRECTML
from .._env.sandbox.installed import in_folder
from .._judge.reference import DoesNotFinish
from .._model.folders import models_in
from .._model.inputs.shapes import dimensions_of, parse_shapes
from .._model.model import Model, read_model
from .._trial.log.folder import RunFolder
from .._trial.log.several import is_a_run
from .._util import InputError, Progress
from .._util.text import given_by, unique_name
from .options import RunOptions


@dataclass
class Member:
    """One model of a command. With no `name`, it is the only file that was named."""

    name: str  # unique, and fit for a folder
    typed: RunOptions  # the flags that concern it
    options: RunOptions  # the same, with what the files beside the model add
    error: str = ""
    model: Model | None = None
    is_from_list: bool = False  # It was taken out of a list, to be worked on alone.

    @property
    def prefix(self) -> str:
        return f"{self.name}: " if self.name else ""

    @contextmanager
    def guarded(self, progress: Progress) -> Iterator[None]:
        """Keep what is wrong with this model from stopping the others, if there can be any."""
        try:
            yield
        except (InputError, DoesNotFinish) as error:
            if not self.name:
                raise
            self.error = " ".join(str(error).splitlines())
            progress.say(self.prefix + self.error)


def members_of(paths: Sequence[Path], options: RunOptions, progress: Progress) -> list[Member]:
    """Read each model, and refuse a flag that fits none. With --command, there is one member."""
    options = replace(options, model=next(iter(paths), None))
    has_folder = any(os.path.isdir(path) and not RunFolder.is_at(path) for path in paths)
    is_list = len(paths) > 1 or has_folder or options.as_list
    if is_list and options.command:
        raise InputError("--command takes the place of the models.\nLeave out one or the other.")
    if problem := options.problem():
        raise InputError(problem)
    members = _listed(paths, options, progress) if is_list else [Member("", options, options)]
    for member in members:
        if member.typed.model and not (member.error or options.command):
            with member.guarded(progress):
                member.model = read_model(member.typed.model)
    if models := [member.model for member in members if member.model]:
        parse_shapes(options.shapes, [wanted for model in models for wanted in model.inputs])
        options.session.require_names(models)
    for member in members:
        if model := member.model:
            names = {*dimensions_of(model.inputs), *(wanted.name for wanted in model.inputs)}
            shapes = tuple(each for each in options.shapes if each.rpartition("=")[0] in names)
            member.typed = replace(
                member.typed, shapes=shapes, session=member.typed.session.within(model)
            )
            with member.guarded(progress):
                member.options = _with_files_beside(member.typed, progress)
                if options.session.together and not order_of(model.path):
                    raise InputError(
                        f"--together: no recording shows {model.path.name} with other models.\n"
                        "Leave it out, or `capture` the program and name a model of that folder."
                    )
    return members


def _listed(paths: Sequence[Path], options: RunOptions, progress: Progress) -> list[Member]:
    """List the models. One that `fix` wrote is left out of a folder that also has its original."""
    taken, members, found = set[str](), list[Member](), dict[str, Path]()

    def add(path: Path, error: str = "") -> None:
        stem = path.parent.name if path.stem == "model" and path.parent.name else path.stem
        name = unique_name(stem, taken)
        own = replace(options, model=path, out=options.out and options.out / name)
        members.append(member := Member(name, own, own, error))
        if not error and path not in paths:  # A file that is named itself is run plainly.
            with member.guarded(progress):
                session, gpu = as_genai_runs(path)
                gpu = own.adapter or (gpu if own.provider is DIRECTML else None)
                own = replace(own, session=own.session.over(session), adapter=gpu)
                member.typed = member.options = own

    for path in paths:
        finish_stranded(path, progress)
        inside = dict.fromkeys(models_in(path, lambda name, why: add(Path(name), why), is_a_run))
        for file in inside:
            original = file.with_name(file.stem.removesuffix(".dml") + file.suffix)
            if file in (path, original) or original not in inside:
                found.setdefault(os.path.abspath(file), file)
    for file in found.values():
        add(file)
    if not members:
        raise InputError(
            f"There is no .onnx file in {', '.join(map(str, paths))}.\n"
            "Name a model, or a folder that holds one."
        )
    return members


def _with_files_beside(options: RunOptions, progress: Progress) -> RunOptions:
    """Fill in what the flags leave open, from the model's session file or else from NAME.npz."""
    assert options.model
    own, npz = _with_session_file(options, progress), beside(options.model, ".npz")
    if own.names_inputs or not npz.is_file():
        return own
    return replace(own, inputs=(given_by("its place beside the model", npz),))


def _with_session_file(options: RunOptions, progress: Progress) -> RunOptions:
    """Fill in from the model's session file what the flags leave open."""
    model, places = options.model, options.places
    if not (model and (found := session_file_of(model))):
        return options
    for note in found.notes:
        progress.say(f"{model.name}: {note}")
    origin = beside(model, ".session.json").name
    sizes = tuple((given_by(origin, name), size) for name, size in found.options.free_dims)
    own = replace(found.options, free_dims=sizes)
    adapter = None if found.adapter is None else given_by(origin, found.adapter)
    if options.provider is not DIRECTML:
        own, adapter = replace(own, provider=()), None
    elif found.environment and not (places.python or places.app_dir):
        # The folder is only read. No program that a file names is ever started.
        there = in_folder(Path(found.environment), "")
        places = replace(places, app_dir=Path(found.environment) if there else None)
    if _is_setup_of(found, places) and found.dll and os.path.isfile(found.dll):
        places = replace(places, loaded_dll=Path(found.dll))
    inputs = tuple(str(model.parent / name) for name in found.inputs)
    are_recorded = not options.names_inputs or options.inputs == inputs
    return replace(
        options,
        inputs=options.inputs if options.names_inputs else inputs,
        session=options.session.over(own),
        adapter=options.adapter or adapter,
        places=places,
        captured=found if found.recorded and are_recorded else None,
    )


def _is_setup_of(about: SessionFile, places: Places) -> bool:
    """Tell whether --python or --dir stands for the recorded program's own environment."""
    if not (about.environment and (named := places.python or places.app_dir)):
        return False
    folder = named.parent if places.python else named
    return folder.resolve().is_relative_to(Path(about.environment).resolve())
