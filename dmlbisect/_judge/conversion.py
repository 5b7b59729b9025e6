"""Checks and saves a converted model, for a runtime that is too old to load the user's."""

import shutil
from functools import cache, partial
from pathlib import Path

from .._env.runtime import limits_of, too_new
from .._env.workspace import Workspace
from .._formats.verdict import Verdict
from .._model import weights
from .._model.convert import NotConvertible, converted
from .._model.edit import copied
from .._model.model import load
from .._trial.case import TestCase
from .._trial.evidence import how_it_failed
from .._trial.log.folder import CONVERTED
from .._trial.runner import Runner
from .._util import Version, files
from .cpu import cpu_for, for_reference
from .expectation import values_of
from .judgement import Judgement, summed_up
from .logged import LoggedExpectation
from .outputs import judge_outputs
from .stages import exposing
from .trial import by_label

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
        found = judge_on_cpu(runner, case, file)
    if found.verdict is Verdict.GOOD:
        return ""
    return f"{problem}, and a converted model is not equal: on the CPU, {found.reason}"


def judge_on_cpu(runner: Runner, case: TestCase, file: Path) -> Judgement:
    """Judge the changed model in `file`, on the side of the reference, against the reference."""
    with cpu_for(runner, case) as cpu:
        whole = LoggedExpectation(cpu, case)
        with cpu.job([(file, [*whole.feeds.values()])]) as result:
            if result.ending.report.stage != "done":
                return Judgement(Verdict.ERROR, f"it {how_it_failed(result.ending)}")
            given = values_of(whole.feeds, result.files())
            expose = exposing(cpu, cache(partial(load, file)), cpu.job)
            found = judge_outputs(whole, given, expose, case.reference.tolerance)
    return summed_up(by_label(case.reference, found))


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
