"""Turns a finished run into the options that repeat its bad trial."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..._application.session_file import SessionFile, session_file_of
from ..._application.session_options import SessionOptions
from ..._env.host import choice as hosts
from ..._env.obtain import obtain, places_for
from ..._env.providers import DIRECTML, PROVIDERS
from ..._env.workspace import open_workspace
from ..._judge.make_case import reopen_case
from ..._model.inputs.arrays import npz_bytes
from ..._model.inputs.read import digest_of
from ..._search.axes import DEFAULT_AXIS, axis_named
from ..._search.members import Member
from ..._search.options import RunOptions
from ..._trial.log import several
from ..._trial.log.folder import MODELS, RunFolder
from ..._util import InputError, Progress, Version, files
from ..._util.text import given_by

_RUN = "the run folder"


def members_of_run(paths: Sequence[Path], options: RunOptions) -> list[Member]:
    """Return the models of the run that `paths` names, if any. Each stands for its run folder."""
    if not (run := next(filter(several.is_a_run, paths), None)):
        return []
    if paths[1:]:
        raise InputError(f"{run} is a run folder.\nGive it alone.")
    if problem := (options := replace(options, model=run)).problem():
        raise InputError(problem)
    if not several.is_several(run):
        return [Member("", options, options)]
    typed, folders = partial(replace, options), run / MODELS
    return [
        Member(e.name, typed(model=Path(e.model)), typed(model=folders / e.name), e.error)
        for e in several.read_several(run).entries
    ]


def options_of_run(
    given: RunOptions, scratch: Path, progress: Progress, *, needs_dll: bool
) -> RunOptions:
    """Return the options that repeat the bad trial of the run folder `given.model`."""
    assert given.model
    answer = (folder := RunFolder.read(given.model)).answer()
    if answer.asked.command or answer.result.fault == "slow":
        raise InputError(
            "That run is about a command or a slowdown, and `fix` cures a model that fails.\n"
            "Give the model itself, with its --inputs."
        )
    if given.names_inputs or given.out:
        raise InputError(
            "A run folder has its own inputs and log.\n"
            "Leave out --inputs, --shape, --seed and --out."
        )
    case, trial, inputs = reopen_case(folder), answer.theirs or answer.trials[0], []
    for number, tensors in enumerate(case.reference.record.inputs):
        inputs.append(str(file := scratch / f"{number}.npz"))
        file.write_bytes(npz_bytes({name: folder.array(t) for name, t in tensors.items()}))
    places, provider = places_for(answer.asked.sources, given.places), trial.setup.provider
    theirs, dml = places.python or places.app_dir, given.dml
    if (release := answer.release_in(trial)) and not (dml or theirs or places.dlls):
        dml = Version.parse(release.version)
        if needs_dll:
            with open_workspace(places, progress) as space:
                wheels_own = space.sandboxes.get(trial.setup.runtime).own_dll
                dll = obtain(space, dml, release, wheels_own)
            usual = ("pypi" if hosts.uses_wine() else "nuget",)
            places = replace(places, dlls=(dll.path,), sources=places.sources or usual)
    if not theirs and (own := trial.setup.library) and files.holds(Path(own.path), own.sha256):
        places = replace(places, app_dir=(theirs := Path(own.path).parent))
    adapter, from_good = trial.setup.adapter.index, answer.reference.directml
    steps = len(inputs) if answer.reference.carry else None
    about = session_file_of(case.model.path)
    fed = {
        digest_of({n: folder.array(t) for n, t in each.items()})
        for each in case.reference.record.inputs
    }
    return replace(
        given,
        captured=about if about and _were_fed(about, case.model.path, fed) else None,
        model=case.model.path,
        inputs=tuple(inputs),
        places=places,
        dml=dml,
        axis=axis_named(DEFAULT_AXIS if provider == DIRECTML.key else "ort"),
        provider=PROVIDERS[provider],
        ort=given.ort or (None if theirs else given_by(_RUN, trial.setup.onnxruntime)),
        good=Version.find(from_good or ""),
        adapter=given.adapter or (given_by(_RUN, adapter) if adapter or answer.bad else None),
        tolerance=given.tolerance or answer.asked.tolerance,
        timeout=given.timeout or answer.asked.timeout,
        session=given.session.over(trial.setup.own).over(SessionOptions(steps=steps)),
        out=folder.path,
    )


def _were_fed(about: SessionFile, model: Path, digests: Collection[str]) -> bool:
    """Tell whether a run had the inputs of a program's recording."""
    feeds = [model.with_name(name) for name in about.inputs]
    return bool(about.recorded) and all(
        feed.is_file() and digest_of(dict(np.load(feed))) in digests for feed in feeds
    )
