"""Turns a finished run into the options that repeat its bad trial."""

from dataclasses import replace
from pathlib import Path

from ..._env.obtain import obtain, places_for
from ..._env.providers import DIRECTML, PROVIDERS
from ..._env.workspace import open_workspace
from ..._model.inputs.arrays import npz_bytes
from ..._search.axes import DEFAULT_AXIS, axis_named
from ..._search.options import RunOptions
from ..._trial.log.folder import RunFolder
from ..._trial.make_case import reopen_case
from ..._util.errors import InputError
from ..._util.progress import Progress
from ..._util.version import Version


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
    if given.inputs or given.shapes or given.seed is not None or given.out:
        raise InputError(
            "A run folder has its own inputs and log.\n"
            "Leave out --inputs, --shape, --seed and --out."
        )
    progress.say("The run's own setup stands in for --dml, --ort and --adapter, unless given.")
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
            places = replace(places, dlls=(dll.path,), sources=places.sources or ("nuget",))
    adapter, from_good = trial.setup.adapter.index, answer.reference.directml
    return replace(
        given,
        model=case.model.path,
        inputs=tuple(inputs),
        places=places,
        dml=dml,
        axis=axis_named(DEFAULT_AXIS if provider == DIRECTML.key else "ort"),
        provider=PROVIDERS[provider],
        ort=given.ort or (None if theirs else trial.setup.onnxruntime),
        good=Version.find(from_good or ""),
        adapter=given.adapter or (str(adapter) if adapter or answer.bad else None),
        tolerance=given.tolerance or answer.asked.tolerance,
        timeout=given.timeout or answer.asked.timeout,
        session=given.session.over(trial.setup.own),
        out=folder.path,
    )
