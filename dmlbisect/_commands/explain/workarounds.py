"""Tries each workaround on the user's whole model with the bad DLL.

A reused worker sifts them, and a fresh process confirms and times those that pass.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..._application.settings import settings_for
from ..._cure.draft import ModelToCure
from ..._cure.known import faults_under, observations_for, with_known_rewrites
from ..._cure.loop import RewriteLoop
from ..._env.providers import DIRECTML
from ..._formats.verdict import Verdict
from ..._judge.judgement import Judgement
from ..._reduce.predicate import Problem
from ..._report.cured import edits_of
from ..._trial.adapter import distinct
from ..._trial.evidence import Ending
from ..._trial.log.explanation import Workaround
from ..._trial.log.folder import REWRITTEN
from ..._trial.log.records import TrialRecord
from ..._trial.setup import Setup
from ..._util import files
from ..._worker.protocol import Adapter
from ..fix.target import publish

_NO_TIME = "the time budget was used up"
_REWRITTEN = "a rewritten model"


def workarounds(
    problem: Problem, others: Sequence[TrialRecord], adapters: Sequence[Adapter]
) -> Iterator[Workaround]:
    """Try each workaround. The `others` are the run's trials, which decide a close call."""
    fault, bad = problem.fault, problem.fault.bad

    def run(setup: Setup, *, reuse: bool, timed: bool) -> tuple[Judgement, Ending]:
        case = replace(problem.case, timed=timed, expects_errors=True)
        worker, baseline = bad if reuse else None, fault.baseline_for(bad)
        outcome = problem.runner.trial(case, setup, baseline=baseline, reuse=worker, log="none")
        assert outcome.record.ending
        return case.reference.judge_beside(others, outcome.measurement), outcome.record.ending

    def attempt(name: str, setup: Setup, why_not: str = "") -> Workaround:
        found = Workaround(name, None, lack or why_not, setup.session, setup.adapter.index)
        if found.reason or problem.is_out_of_time:
            return replace(found, reason=found.reason or _NO_TIME)
        judgement, ending = run(setup, reuse=True, timed=False)
        if judgement.verdict is Verdict.GOOD:
            judgement, ending = run(setup, reuse=False, timed=True)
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
        judgement, ending = run(bad, reuse=True, timed=True)
        if fault.is_shown(judgement.verdict, ending):
            lack, plain_seconds = "", ending.report.run_seconds
            break
        lack = f"{bad} is {judgement.verdict.value} here without it"
        problem.runner.retire(bad)  # What earlier models left in its memory may hide the fault.
    for name, settings, unknown in settings_for(bad.runtime):
        if settings.optimisation or bad.provider == DIRECTML.key:
            yield attempt(name, replace(bad, settings=name), unknown)
    for gpu in (gpus := distinct(adapters, bad.adapter)[1:]):
        yield attempt(f"adapter {gpu.index}, {gpu.name}", replace(bad, adapter=gpu))
    if not gpus:
        yield Workaround(
            "another adapter", None, "this machine has none", bad.session, bad.adapter.index
        )
    files.remove((problem.case.folder.path / REWRITTEN).parent)
    yield attempt(_REWRITTEN, bad) if lack else _rewritten(problem, others, plain_seconds)


def _rewritten(
    problem: Problem, others: Sequence[TrialRecord], plain_seconds: float | None
) -> Workaround:
    """Rewrite the model as `fix` does."""
    case, bad = problem.case, problem.fault.bad
    to_cure = ModelToCure(problem.space, problem.runner, case, problem.source, others)
    found = Workaround(_REWRITTEN, None, _NO_TIME, bad.session, bad.adapter.index)
    if problem.fault.verdict is Verdict.SLOW:
        return replace(found, reason="rewrites are sought only for a model that fails")
    if problem.is_out_of_time:
        return found
    faults = faults_under(problem.runner, bad)
    draft = with_known_rewrites(to_cure, faults, observations_for(to_cure, faults), lambda _: None)
    loop = RewriteLoop(to_cure, faults, problem.deadline, timed=True)
    cure = loop.cure(to_cure.attempt(draft, bad, timed=True))
    if loop.ran_out_of_time:
        return found
    if not (cure.is_good and cure.draft.changes):
        works = False if cure.judgement.verdict.is_failure else None
        return replace(found, works=works, reason="no rewrite is shown to make it good")
    publish(to_cure, cure.draft, case.folder.path / REWRITTEN)
    name = f"{_REWRITTEN}: {edits_of(cure.draft)}"
    slowdown = cure.seconds / plain_seconds if cure.seconds and plain_seconds else None
    model = REWRITTEN.as_posix()
    return Workaround(name, True, "", bad.session, bad.adapter.index, model, cure.seconds, slowdown)
