"""Rewrites a model until it is good, or else finds the cheapest setup under which it is."""

import math
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

from ..._env import history
from ..._env.pe import UnusableDll, dll_version
from ..._env.places import Places
from ..._env.providers import CPU
from ..._env.sandbox.installed import find_installed
from ..._env.sources.source import Unavailable
from ..._faults.catalogue import faults_of
from ..._model.model import read_model
from ..._report import cured
from ..._report.write import write_reports
from ..._search.axes import axis_named
from ..._search.cure.draft import ModelToCure
from ..._search.cure.known import faults_under, left_in, observations_for, with_known_rewrites
from ..._search.cure.loop import RewriteLoop
from ..._search.cure.second_size import at_second_size
from ..._search.cure.setups import OtherSetups
from ..._search.options import RunOptions
from ..._search.search import Search
from ..._trial.log.answer import AnswerRecord
from ..._trial.log.cure import CureRecord, FixResult
from ..._trial.log.folder import RunFolder
from ..._trial.session_options import SessionOptions
from ..._trial.setup import Setup
from ..._util.errors import InputError, MachineError
from ..._util.progress import Progress
from ..._util.version import Version
from ..capture.session_file import as_captured, session_file_of
from ..start import open_search
from .from_run import options_of_run
from .target import publish, publish_sounds, target_for


@dataclass(frozen=True)
class FixOptions:
    output: Path | None = None
    proof: bool = True
    catalogue: bool = True
    budget: float | None = None

    def problem(self, options: RunOptions) -> str:
        if not options.model or options.command:
            return "`fix` changes a model.\nName an .onnx file or a run folder, and no --command."
        if self.budget is not None and not self.budget > 0:
            return f"--budget {self.budget} is out of range.\nGive a number of seconds above 0."
        if not (self.proof or self.catalogue):
            return "--no-proof applies only the catalogue.\nLeave out --no-catalogue."
        return ""


def fix(
    given: RunOptions, asked: FixOptions, progress: Progress, *, captured: bool = True
) -> FixResult:
    """With `captured`, a session file beside the model fills in the options."""
    if problem := asked.problem(given):
        raise InputError(problem)
    deadline = time.monotonic() + (asked.budget or math.inf)
    with tempfile.TemporaryDirectory() as scratch:
        assert given.model
        if given.model.is_dir():
            options = options_of_run(given, Path(scratch), progress, needs_dll=asked.proof)
        else:
            options = as_captured(given, progress) if captured else given
        assert options.model
        precious = [*read_model(options.model).parts, *map(Path, options.inputs)]
        target = target_for(options.model, asked.output, precious)
        if asked.proof:
            with open_search(options, progress, lone=True, reusing=True) as search:
                found = _with_proof(search, given, asked, target, deadline)
        else:
            found = _without_proof(options, given, target, Path(scratch), progress)
        if found.model and (about := session_file_of(options.model)):
            source = about.source or "the bytes that it gave onnxruntime"
            note = f"Have your program load {found.model} in place of {source}."
            return replace(found, notes=(note, *found.notes))
        return found


def _with_proof(
    search: Search, given: RunOptions, asked: FixOptions, target: Path, deadline: float
) -> FixResult:
    setup, notes = _setup_of(search), list[str]()
    runner, to_cure = search.runner, _model_to_cure(search)
    faults = faults_under(runner, setup) if asked.catalogue else []
    runner.warm_up(setup, spare=True)
    draft = with_known_rewrites(to_cure, faults, observations_for(to_cure, faults), notes.append)
    changed = bool(draft.changes)
    before = to_cure.attempt(to_cure.unchanged, setup, timed=changed, doubting=not changed)
    search.require_fetched()
    search.space.progress.say(f"The model as it is: {cured.verdict_words(before)}")
    runs = not before.outcome.measurement.failure
    after = to_cure.attempt(draft, setup, timed=runs) if changed else before
    if changed:
        search.space.progress.say(f"With its known faults rewritten: {cured.verdict_words(after)}")
    loop = RewriteLoop(to_cure, faults, deadline, timed=runs)
    if before.is_good and not after.is_good:
        notes.append(f"With its known patterns rewritten, it is {cured.verdict_words(after)}.")
        after = before
    after = loop.cure(after)
    if after.judgement.verdict.is_failure and not loop.ran_out_of_time:
        loop.timed = True
        kept = "the newer ones are tried only as Python packages" if search.is_native else ""
        kept = "--ort was given" if given.ort else kept
        after = OtherSetups(loop, after, kept, notes.append).cheapest() or after
    if after.is_good and after.draft.changes:
        after = at_second_size(loop, after, notes.append)
        if before.is_good and not after.is_good:
            notes.append(f"With its known patterns rewritten, it is {cured.verdict_words(after)}.")
            after = before
    if after.is_good and runs and after is not before and before.seconds is None:
        before = to_cure.attempt(to_cure.unchanged, setup, timed=True, doubting=False)
    if written := after.is_good and after.draft.changes:
        notes += publish(to_cure, after.draft, target)
    notes += publish_sounds(to_cure, after, target)
    both = cured.BeforeAndAfter(before, after, target if written else None, loop.ran_out_of_time)
    result = cured.result_of(both, search, given, notes)
    if after.is_good and not before.is_good:
        _report(search.case.folder, CureRecord(to_cure.case.model.sha256, cured.cure_words(both)))
    return result


def _without_proof(
    options: RunOptions, given: RunOptions, target: Path, scratch: Path, progress: Progress
) -> FixResult:
    """Apply the catalogue, and compare on this system's own CPU build of onnxruntime."""
    directml, runtime = _releases_meant(options, scratch)
    faults, notes = faults_of(directml, runtime), list[str]()
    on_cpu = replace(
        options,
        places=Places(offline=options.places.offline, cache=options.places.cache),
        axis=axis_named("ort"),
        provider=CPU,
        dml=None,
        ort=None,
        good=None,
        adapter=None,
        out=None,
        session=SessionOptions(free_dims=options.session.free_dims),
    )
    with open_search(on_cpu, progress, lone=True, reusing=True) as search:
        to_cure = _model_to_cure(search)
        observed = observations_for(to_cure, faults)
        draft = with_known_rewrites(to_cure, faults, observed, notes.append)
        if draft.changes:
            notes += publish(to_cure, draft, target)
        left = left_in(draft.model, faults, observed)
    return cured.unproved_result(draft, left, target, (directml, runtime), given, notes)


def _releases_meant(options: RunOptions, scratch: Path) -> tuple[Version, Version]:
    """Return the DirectML and onnxruntime that are named, or else the user's, or else the last."""
    places = options.places
    installed = find_installed(places.python, places.app_dir, scratch)
    own = installed.onnxruntime if installed else None
    runtime = Version.of_wheel(options.ort or "") or own or history.LAST_DIRECTML_WHEEL
    file = next(iter(places.dlls), installed.dll if installed else None)
    try:
        shipped = history.series_of(runtime).directml
        return options.dml or (dll_version(file) if file else shipped), runtime
    except (OSError, UnusableDll):
        raise InputError(f"{file} is no whole DirectML.dll.\nName a release with --dml.") from None


def _setup_of(search: Search) -> Setup:
    if (file := search.releases.broken) and not search.options.dml:
        raise InputError(f"{file.path}: {file.reason}.\nName a release with --dml.")
    setup = search.held()
    try:
        search.runner.installations.dll(setup)
    except Unavailable as problem:
        raise MachineError(
            f"{setup.provider_name} can't be tried: {problem}.\n"
            "Check the network and run this again, or name another --source or --dml."
        ) from None
    return setup


def _model_to_cure(search: Search) -> ModelToCure:
    record = search.model_case.reference.record
    good = replace(search.home, onnxruntime=record.onnxruntime, directml=record.directml)
    good = replace(good, own=SessionOptions())
    source, case = good if record.directml else good.runtime, search.model_case
    answers = [each for each in case.folder.records if isinstance(each, AnswerRecord)]
    others = [t for a in answers[-1:] if a.reference.key == record.key for t in a.trials]
    return ModelToCure(search.runner, case, source, others)


def _report(folder: RunFolder, record: CureRecord) -> None:
    """Put the cure into the reports of the run that finished in the folder, if one did."""
    if any(isinstance(each, AnswerRecord) for each in folder.records):
        folder.append(record)
        write_reports([folder], folder.path, include_model=False)
