"""Tries each workaround on the user's whole model with the bad DLL.

A reused worker sifts them, and a fresh process confirms and times those that pass.
"""

import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..._env.providers import DIRECTML
from ..._env.runtime import limits_of
from ..._faults.barriers import rewrites
from ..._judge.judgement import Judgement
from ..._judge.verdict import Verdict
from ..._model.model import load, read_model
from ..._search.reduce.predicate import Problem
from ..._trial.adapter import distinct
from ..._trial.compute import for_reference
from ..._trial.conversion import difference_on_cpu
from ..._trial.evidence import Ending
from ..._trial.log.explanation import Workaround
from ..._trial.log.folder import REWRITTEN
from ..._trial.log.records import TrialRecord
from ..._trial.settings import settings_for
from ..._trial.setup import Setup
from ..._trial.worker.protocol import Adapter
from ..._util import files

_NO_TIME = "the time budget was used up"
Sites = Sequence[Sequence[int]]  # for each place of the fault: the positions of its nodes


def workarounds(
    problem: Problem, others: Sequence[TrialRecord], adapters: Sequence[Adapter], sites: Sites
) -> Iterator[Workaround]:
    """Try each workaround. The `others` are the run's trials, which decide a close call."""
    fault, bad = problem.fault, problem.fault.bad

    def run(
        setup: Setup, file: Path | None, *, reuse: bool, timed: bool
    ) -> tuple[Judgement, Ending]:
        case = replace(problem.case, file=file, timed=timed, expects_errors=True)
        worker, baseline = bad if reuse else None, fault.baseline_for(bad)
        outcome = problem.runner.trial(case, setup, baseline=baseline, reuse=worker, log="none")
        assert outcome.record.ending
        return case.reference.judge_beside(others, outcome.measurement), outcome.record.ending

    def attempt(name: str, setup: Setup, file: Path | None = None, why_not: str = "") -> Workaround:
        found = Workaround(name, None, lack or why_not, setup.session, setup.adapter.index)
        if found.reason or problem.is_out_of_time:
            return replace(found, reason=found.reason or _NO_TIME)
        judgement, ending = run(setup, file, reuse=True, timed=False)
        if judgement.verdict is Verdict.GOOD:
            judgement, ending = run(setup, file, reuse=False, timed=True)
        if judgement.verdict is not Verdict.GOOD:
            same = fault.raised and fault.is_shown(judgement.verdict, ending)
            works = False if judgement.verdict.is_failure else None
            return replace(
                found, works=works, reason="the same error" if same else judgement.reason
            )
        seconds = ending.report.run_seconds
        slowdown = seconds / plain_seconds if seconds and plain_seconds else None
        return replace(found, works=True, seconds=seconds, slowdown=slowdown)

    # Nothing can be said to cure a fault that does not show without it.
    lack, plain_seconds = _NO_TIME, None
    for _ in range(0 if problem.is_out_of_time else 2):
        judgement, ending = run(bad, None, reuse=True, timed=True)
        if fault.is_shown(judgement.verdict, ending):
            lack, plain_seconds = "", ending.report.run_seconds
            break
        lack = f"{bad} is {judgement.verdict.value} here without it"
        problem.runner.retire(bad)  # What earlier models left in its memory may hide the fault.
    for name, settings, unknown in settings_for(bad.runtime):
        if settings.optimisation or bad.provider == DIRECTML.key:
            yield attempt(name, replace(bad, settings=name), None, unknown)
    for gpu in (gpus := distinct(adapters, bad.adapter)[1:]):
        yield attempt(f"adapter {gpu.index}, {gpu.name}", replace(bad, adapter=gpu))
    if not gpus:
        yield Workaround(
            "another adapter", None, "this machine has none", bad.session, bad.adapter.index
        )
    files.remove((problem.case.folder.path / REWRITTEN).parent)
    yield attempt("a rewritten model", bad) if lack else _rewritten(problem, sites, attempt)


def _rewritten(
    problem: Problem, sites: Sites, attempt: Callable[[str, Setup, Path], Workaround]
) -> Workaround:
    case, bad, name = problem.case, problem.fault.bad, "a rewritten model"
    path, tried = case.folder.path / REWRITTEN, []
    for part in case.model.parts[1:]:
        with files.replacing(path.parent / part.relative_to(case.model.path.parent)) as copy:
            shutil.copyfile(part, copy)
    for what, model in rewrites(load(case.model.path), sites):
        files.write(path, model.SerializeToString())
        variants = problem.runner.space.variants(read_model(path))
        found = attempt(
            f"{name}: {what}", bad, variants.for_trial(limits_of(case.model, bad.runtime))
        )
        if found.works:
            exact = variants.file_of(for_reference(variants.original), "reference")
            if not difference_on_cpu(problem.runner, case, exact, problem.source):
                return replace(found, model=REWRITTEN.as_posix())
        tried.append(found.works)
        if problem.is_out_of_time:
            break
    files.remove(path.parent)
    works = None if problem.is_out_of_time or tried[-1] is None else False
    reason = _NO_TIME if problem.is_out_of_time else f"none of {len(tried)} rewrites is good"
    return Workaround(name, works, reason, bad.session, bad.adapter.index)
