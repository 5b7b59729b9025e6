"""Rewrites a model until it is good, or else finds the cheapest setup under which it is."""

import json
import math
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..._application.session_file import session_file_of
from ..._cure.known import left_in, observations_for, only_equal_ones, with_known_rewrites
from ..._cure.search import CureSearch
from ..._cure.start import model_to_cure, setup_of
from ..._env import history
from ..._env.pe import UnusableDll, dll_version
from ..._env.providers import CPU, DIRECTML
from ..._env.sandbox.installed import find_installed
from ..._env.workspace import open_workspace
from ..._faults.catalogue import faults_of
from ..._formats.cure import FixResult
from ..._formats.kit import KitResult, read_result
from ..._model.genai import CONFIG, genai_in
from ..._model.model import read_model
from ..._report import cured
from ..._report.write import write_reports
from ..._search.foreseen import faults_under
from ..._search.members import Member, members_of
from ..._search.options import RunOptions
from ..._search.start import cpu_build_of, on_the_cpu, open_testbeds
from ..._search.testbed import Testbed
from ..._trial.log.answer import AnswerRecord
from ..._trial.log.cure import CureRecord
from ..._trial.log.folder import RunFolder
from ..._util import InputError, Progress, Version
from ..._util.text import command_line
from .from_kit import cure_from
from .from_run import members_of_run, options_of_run
from .target import publish, publish_sounds, target_for


@dataclass(frozen=True)
class FixOptions:
    output: Path | None = None
    proof: bool = True
    catalogue: bool = True
    budget: float | None = None
    result: Path | None = None  # that of a kit, whose cure is to be applied
    says_how_to_load: bool = True

    def problem(self, options: RunOptions) -> str:
        if options.command:
            return "`fix` changes a model.\nName an .onnx file or a run folder, and no --command."
        if self.budget is not None and not self.budget > 0:
            return f"--budget {self.budget} is out of range.\nGive a number of seconds above 0."
        if self.result and not (self.catalogue and self.budget is None):
            return "--from applies a cure that is known.\nLeave out --no-catalogue and --budget."
        if not (self.proof or self.catalogue):
            return "--no-proof applies only the catalogue.\nLeave out --no-catalogue."
        return ""


Fixed = list[tuple[Member, FixResult | None]]


def fix(paths: Sequence[Path], options: RunOptions, asked: FixOptions, progress: Progress) -> Fixed:
    """Cure each model of `paths`, which are models and folders, or else one finished run."""
    if problem := asked.problem(options := replace(options, searches=False)):
        raise InputError(problem)
    members = members_of_run(paths, options) or members_of(paths, options, progress)
    output, found = asked.output, Fixed()
    from_kit = read_result(asked.result) if asked.result else None
    if members[0].name and output and (output.is_file() or output.suffix.lower() == ".onnx"):
        raise InputError(f"--output {output} is one file.\nFor several models, give a folder.")
    for number, member in enumerate(members, 1):
        own, result = asked, None
        if member.name:
            progress.say(f"[{number}/{len(members)}] {member.typed.model}")
            own = replace(asked, output=output and output / f"{member.name}.dml.onnx")
        if not member.error:
            with member.guarded(progress), tempfile.TemporaryDirectory() as scratch:
                result = _fix(member, own, from_kit, Path(scratch), progress)
        found.append((member, result))
    return found


def _fix(
    member: Member, asked: FixOptions, from_kit: KitResult | None, scratch: Path, progress: Progress
) -> FixResult:
    """Cure one model in a workspace of its own, since each may need other DLLs."""
    deadline = time.monotonic() + (asked.budget or math.inf)
    given, options = member.typed, member.options
    if not member.model:
        given, options = (
            options,
            options_of_run(options, scratch, progress, needs_dll=asked.proof and not from_kit),
        )
    assert options.model
    model = member.model or read_model(options.model)
    own = Member("", given, options, model=model, is_from_list=bool(member.name))
    target = target_for(options.model, asked.output, [*model.parts, *map(Path, options.inputs)])
    if from_kit:
        found = cure_from(from_kit, own, target, progress)
    elif asked.proof:
        with open_testbeds([own], progress) as ((_, bed),):
            found = _with_proof(bed, given, asked, target, deadline)
    else:
        found = _without_proof(own, target, scratch, progress)
    if not asked.says_how_to_load:
        return found
    if found.model and (about := session_file_of(options.model)):
        source = about.source or "the bytes that it gave onnxruntime"
        note = f"Have your program load {found.model} in place of {source}."
        if about.source and (config := Path(about.source).with_name(CONFIG)).is_file():
            note = (
                f"For onnxruntime-genai, copy {found.model} and any .data file beside it into "
                f'{config.parent}, and set "filename" in {CONFIG} to "{target.name}".'
            )
        return replace(found, notes=(note, *found.notes))
    if found.model and (genai := genai_in(options.model.parent)) and options.model in genai.models:
        name = json.dumps(os.path.relpath(found.model, options.model.parent).replace(os.sep, "/"))
        note = (
            f'For onnxruntime-genai, set "filename" in {options.model.parent / CONFIG} to {name}.'
        )
        if genai.sharing == options.model and not options.session.shares_buffers:
            folder = command_line(["dmlbisect", "fix", str(options.model.parent)])
            note = (
                f"This cure is for a plain loop. For onnxruntime-genai, name the folder: {folder}"
            )
        return replace(found, notes=(note, *found.notes))
    return found


def _with_proof(
    bed: Testbed, given: RunOptions, asked: FixOptions, target: Path, deadline: float
) -> FixResult:
    setup, notes, to_cure = setup_of(bed), list[str](), model_to_cure(bed)
    faults = faults_under(bed.runner, setup) if asked.catalogue else []
    kept = "the others are tried only as Python packages" if bed.is_native else ""
    kept = "--ort was given" if given.ort else kept
    is_named = bool(given.dml or given.places.dlls)
    search = CureSearch(to_cure, setup, faults, kept, notes.append, is_for_this_dll=is_named)
    search.brings_back = setup.provider == DIRECTML.key
    search.run(deadline)
    before, after = search.before, search.after
    if with_others := bed.together([before.judgement, after.judgement]):
        return _with_proof(with_others, given, asked, target, deadline)
    if written := after.is_good and after.draft.changes:
        notes += publish(to_cure, after.draft, target)
    notes += publish_sounds(to_cure, after, target)
    file = target if written else None
    both = cured.BeforeAndAfter(
        before,
        after,
        file,
        search.ran_out_of_time,
        search.shared,
        search.good_size,
        search.foreseen,
        search.too_old,
        search.has_tried_dlls,
    )
    result = cured.result_of(both, bed, given, notes)
    if after.is_good and not before.is_good:
        _report(
            bed.case.folder,
            CureRecord(to_cure.case.model.sha256, cured.cure_words(both.remedy), both.remedy),
        )
    if not (bed.options.out or search.ran_out_of_time):
        bed.case.folder.keep_only_cpu_work()
    return result


def _without_proof(member: Member, target: Path, scratch: Path, progress: Progress) -> FixResult:
    """Apply the catalogue, and compare on this system's own CPU build of onnxruntime."""
    options, given = member.options, member.typed
    directml, runtime = _releases_meant(options, scratch)
    is_named = bool(options.ort) or runtime != history.LAST_DIRECTML_WHEEL
    faults, notes = faults_of(directml, runtime, shared=options.session.shares_buffers), list[str]()
    ort = _cpu_for(member, runtime, progress, notes.append) if is_named else None
    with open_testbeds([on_the_cpu(member, ort)], progress) as ((_, bed),):
        to_cure = model_to_cure(bed)
        observed = observations_for(to_cure, faults)
        known = with_known_rewrites(to_cure.unchanged, faults, observed, notes.append)
        draft = only_equal_ones(to_cure, known, observed, notes.append)
        if draft.changes:
            notes += publish(to_cure, draft, target)
        left = left_in(draft.model, faults, observed)
    return cured.unproved_result(draft, left, target, (directml, runtime), given, notes)


def _cpu_for(
    member: Member, runtime: Version, progress: Progress, note: Callable[[str], object]
) -> str | None:
    with open_workspace(on_the_cpu(member).options.places, progress, CPU) as space:
        found = cpu_build_of(space, runtime, "the runtime that the cure is for")
    if not found:
        note(f"No CPU build of onnxruntime {runtime} is at hand, so another release compared.")
    return found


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


def _report(folder: RunFolder, record: CureRecord) -> None:
    """Put the cure into the reports of the run that finished in the folder, if one did."""
    if any(isinstance(each, AnswerRecord) for each in folder.records):
        folder.append(record)
        write_reports([folder], folder.path, include_model=False)
