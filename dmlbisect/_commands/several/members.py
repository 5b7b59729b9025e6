"""Turns models and folders into the options for each model, and keeps their failures apart."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ..._env.workspace import open_workspace
from ..._model.folders import models_in
from ..._model.inputs.shapes import dimensions_of, parse_shapes
from ..._model.model import Model, read_model
from ..._search.options import RunOptions
from ..._search.search import Search
from ..._search.together import sharing
from ..._trial.compute import DoesNotFinish
from ..._trial.log.folder import RunFolder
from ..._trial.log.several import is_several
from ..._util.errors import InputError
from ..._util.progress import Progress
from ..._util.text import unique_name
from ..capture.session_file import as_captured, beside
from ..start import Brought, Opener, known_fault_lines, read_brought


@dataclass
class Member:
    name: str  # unique, and fit for a folder
    options: RunOptions
    error: str = ""
    brought: Brought | None = None

    @property
    def path(self) -> Path:
        assert self.options.model
        return self.options.model

    @contextmanager
    def guarded(self, progress: Progress) -> Iterator[None]:
        """Keep what is wrong with this model from stopping the others."""
        try:
            yield
        except (InputError, DoesNotFinish) as error:
            self.error = " ".join(str(error).splitlines())
            progress.say(f"{self.name}: {self.error}")


def members_of(
    paths: Sequence[Path], options: RunOptions, progress: Progress, *, lone: bool
) -> list[Member]:
    """A model that `fix` wrote is left out of a folder that also has its original."""
    if options.command:
        raise InputError(
            "--command takes the place of the models.\nLeave them out, or leave it out."
        )
    if problem := replace(options, model=paths[0]).problem(lone=lone):
        raise InputError(problem)
    taken, members = set[str](), list[Member]()

    def add(path: Path, error: str = "") -> None:
        stem = path.parent.name if path.stem == "model" and path.parent.name else path.stem
        members.append(Member(unique_name(stem, taken), replace(options, model=path), error))

    found: dict[str, Path] = {}
    for path in paths:
        for file in models_in(path, lambda name, why: add(Path(name), why), _is_a_run):
            original = file.with_name(file.stem.removesuffix(".dml") + file.suffix)
            if file in (path, original) or not original.exists():
                found.setdefault(os.path.abspath(file), file)
    for file in found.values():
        add(file)
    if not members:
        raise InputError(
            f"There is no .onnx file in {', '.join(map(str, paths))}.\n"
            "Name a model, or a folder that holds one."
        )
    models = []
    for member in (member for member in members if not member.error):
        with member.guarded(progress):
            models.append(model := read_model(member.path))
            member.options = _own_options(member.options, model, progress)
    _require_used(options, models)
    return members


@contextmanager
def open_searches(
    members: Sequence[Member], progress: Progress, *, lone: bool, out: Path | None
) -> Iterator[list[tuple[Member, Search]]]:
    """Open a search for each member that can have one, all on one runner."""
    for member in (member for member in members if not member.error):
        with member.guarded(progress):
            member.brought = read_brought(member.options, lone=lone)
            for line in known_fault_lines(member.brought):
                progress.say(f"{member.name}: {line}")
    if not (ready := [(member, member.brought) for member in members if member.brought]):
        yield []
        return
    first, opened = ready[0][0].options, list[tuple[Member, Search]]()
    with open_workspace(first.places, progress, first.provider) as space, ExitStack() as stack:
        opener = Opener(space, first, lone=lone)
        for member, brought in ready:
            options = replace(brought.options, out=(out or space.scratch / "runs") / member.name)
            with member.guarded(progress):
                opening = opener.search(replace(brought, options=options), reusing=True)
                search = stack.enter_context(opening)
                opened.append((member, replace(search, prefix=f"{member.name}: ")))
        searches = sharing([search for _, search in opened])
        yield [(member, search) for (member, _), search in zip(opened, searches, strict=True)]


def _is_a_run(folder: Path) -> bool:
    return RunFolder.is_at(folder) or is_several(folder)


def _own_options(options: RunOptions, model: Model, progress: Progress) -> RunOptions:
    """Give the model its inputs, and those of the sizes that are its own."""
    assert options.model
    names = {*dimensions_of(model.inputs), *(wanted.name for wanted in model.inputs)}
    shapes = tuple(shape for shape in options.shapes if shape.rpartition("=")[0] in names)
    own = replace(options, shapes=(), seed=None, session=options.session.within(model))
    own = as_captured(own, progress)
    if not own.inputs and (npz := beside(options.model, ".npz")).is_file():
        own = replace(own, inputs=(str(npz),))
    if own.inputs and not options.inputs:
        return own
    return replace(own, shapes=shapes, seed=options.seed)


def _require_used(options: RunOptions, models: Sequence[Model]) -> None:
    inputs = [wanted for model in models for wanted in model.inputs]
    if inputs:
        parse_shapes(options.shapes, inputs)
    for name, size in options.session.free_dims if models else ():
        if all(name not in model.free_dims for model in models):
            raise InputError(
                f"--free-dim {name}={size}: no model has a free dimension of that name.\n"
                "Correct it, or leave it out."
            )
