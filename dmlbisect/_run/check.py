"""One release, one verdict."""

from dataclasses import replace

from .._answer.notes import reference_notes, trial_notes
from .._core import history
from .._core.errors import InputError, MachineError
from .._core.progress import Progress
from .._core.version import Version
from .._judge.evidence import Verdict
from .._log.folder import RunFolder
from .._log.result import Check
from .._model.inputs import read_inputs
from .._model.model import read_model
from .._sandbox.installed import find_installed
from .._search.runtimes import verdict_of
from .._sources.catalog import Catalog, loose
from .bench import set_up_bench
from .lab import Lab
from .options import Options
from .releases import find_releases
from .runtime import choose_runtime
from .workspace import open_workspace


def check(options: Options, release: Version | None, progress: Progress) -> Check:
    """Tries `release`, else the one --dll, else the user's own DLL, else the wheel's own."""
    model = read_model(options.model)
    arrays = read_inputs(model, options.inputs)
    places = options.places
    if not release and len(places.dlls) > 1:
        raise InputError("check tries one DLL.\nGive one --dll, or choose among them with --dml.")
    with open_workspace(places, progress) as space:
        space.host.missing()
        installed = find_installed(places.python, places.app_dir, space.scratch)
        releases = find_releases(space, installed, ask=False)
        if release and release not in releases.catalog.versions:
            releases = find_releases(space, installed)
        catalog = releases.catalog
        # A --dll that was meant to be the release, and is broken, is untestable and not unknown.
        broken = next((f for f in releases.unusable if f.own != bool(places.dlls)), None)
        if release and (catalog.versions or not places.dlls):
            catalog.require("--dml", release)
            broken = None
        runtime = choose_runtime(space, model, options.ort, installed)
        with RunFolder.open(options.out or space.scratch / "run", progress) as folder:
            bench = set_up_bench(space, folder, options, model, arrays, runtime, installed)
            release = release or next(iter(releases.given), releases.own)
            if not release:
                offer = loose(space.sandboxes.get(bench.runtime).own_dll, "the wheel")
                release = offer.version
                catalog = Catalog([offer], space.store, space.scratch, progress)
            lab = Lab(bench, catalog)
            if broken:
                lab.not_run(bench.runtime, str(broken.path), broken.reason)
            else:
                verdict_of(lab, bench.runtime, release)
            if lab.not_fetched:
                raise MachineError(
                    f"DirectML {release} could not be fetched: {lab.not_fetched[release]}.\n"
                    "Check the network and run the same command again, or name another --source."
                )
            return _conclude(lab, release)


def _conclude(lab: Lab, release: Version) -> Check:
    bench, trial = lab.bench, lab.trials()[-1]
    verdict, sought = Verdict(trial.verdict), bench.options.fault
    notes = [*trial_notes([trial]), *reference_notes(bench.reference, bench.space.host_facts)]
    found = Check(trial, 125, tuple(notes))
    if not verdict.is_failure:
        return replace(found, exit_code=0) if verdict is Verdict.GOOD else found
    shipped = history.series_of(bench.runtime).directml
    if sought and verdict is not sought:
        why = f"This counts as untestable, since the fault sought is --fault {sought.value}."
    elif not sought and verdict is Verdict.ERROR and release < shipped:
        why = (
            f"onnxruntime {bench.runtime} was made for DirectML {shipped}, so this may only be a "
            "feature that the older DLL lacks. It counts as bad with --fault error."
        )
    else:
        return replace(found, exit_code=1)
    return replace(found, notes=(why, *notes))
