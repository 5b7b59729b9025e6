"""Checks and saves a converted model, for a runtime that is too old to load the user's."""

import shutil
from dataclasses import replace
from pathlib import Path

from .._env.runtime import limits_of, too_new
from .._env.workspace import Workspace
from .._formats.verdict import Verdict
from .._judge.judgement import Judgement
from .._model import weights
from .._model.convert import NotConvertible, converted
from .._model.edit import copied
from .._util import Version, files
from .case import TestCase, feeds_of
from .draws import for_reference
from .evidence import how_it_failed
from .log.folder import CONVERTED
from .reference import RUNS
from .runner import ReferenceSource, Runner

_LARGEST_WHOLE = 1 << 26  # bytes of weights that go into the model's own file


def obstacle_to(space: Workspace, runner: Runner, case: TestCase, runtime: Version) -> str:
    """Return why `runtime` can run neither the model nor a conversion that is equal on the CPU."""
    model, reference = case.model, case.reference.record
    if not (limits := limits_of(model, runtime)):
        return ""
    problem, variants = too_new(model, runtime), space.variants(model)
    if reference.directml:
        return f"{problem}, and without the CPU a converted model can't be shown equal"
    try:
        variant = for_reference(converted(variants.original, *limits))
    except NotConvertible as lack:
        return f"{problem}, and it can't be converted: {lack}"
    with space.progress.working("Proving a converted model on the CPU"):
        file = variants.file_of(variant, "converted")
        found = judge_on_cpu(runner, case, file, Version.parse(reference.onnxruntime))
    if found.verdict is Verdict.GOOD:
        return ""
    return f"{problem}, and a converted model is not equal: on the CPU, {found.reason}"


def judge_on_cpu(runner: Runner, case: TestCase, file: Path, source: ReferenceSource) -> Judgement:
    """Judge the changed model in `file`, on the CPU, against the case's reference."""
    record = case.reference.record
    feeds = feeds_of(case.folder, record.inputs, RUNS, record.carry)
    level, tasks = record.optimisation, [(file, feeds)]
    with runner.run_reference(source, tasks, case.model.arithmetic, level) as result:
        if result.ending.report.stage != "done":
            return Judgement(Verdict.ERROR, f"it {how_it_failed(result.ending)}")
        if case.reference.lacks_stages(result.ending, result.folder):
            runtime = Version.parse(record.onnxruntime)
            with runner.stages(replace(case, file=file), runtime) as stages:
                stages.follow(result.ending, result.folder)
                found = case.reference.stages_record(result.ending, result.folder, stages.evidence)
            case.folder.records.append(found)
        return case.reference.judge_on_cpu(result)


def save_converted(space: Workspace, case: TestCase, runtime: Version) -> Path | None:
    """Put the model that `runtime` ran into the run folder, if it is a converted one."""
    if not (limits := limits_of(case.model, runtime)):
        return None
    variants, path = space.variants(case.model), case.folder.path / CONVERTED
    files.remove(path.parent)
    variant = copied(converted(variants.original, *limits))
    if not weights.make_whole(variant, variants.folder, _LARGEST_WHOLE):
        with files.replacing(path.with_name(weights.NAME)) as copy:
            shutil.copyfile(variants.folder / weights.NAME, copy)
    files.write(path, variant.SerializeToString())
    return path
