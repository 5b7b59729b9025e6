"""Tries each remedy on the user's whole model with the bad DLL, and says what each costs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..._cure.draft import Attempt, ModelToCure
from ..._cure.loop import RewriteLoop
from ..._cure.remedies import RemedySearch
from ..._cure.search import CureSearch
from ..._formats.remedy import Remedy
from ..._formats.verdict import Verdict
from ..._reduce.fault import Fault
from ..._reduce.predicate import Problem
from ..._search.foreseen import faults_under
from ..._trial.adapter import distinct
from ..._trial.log.explanation import Workaround
from ..._trial.log.folder import REWRITTEN
from ..._trial.remedies import settings_for
from ..._util import OutOfTime, files
from ..._worker.protocol import Adapter
from ..fix.target import publish

_NO_TIME = "the time budget was used up"
_REWRITTEN = "a rewritten model"


def workarounds(problem: Problem, adapters: Sequence[Adapter]) -> Iterator[Workaround]:
    bad = problem.fault.bad
    to_cure = ModelToCure(problem.space, problem.runner, problem.case, bad.own)
    loop = RewriteLoop(to_cure, faults_under(problem.runner, bad), problem.deadline, timed=True)
    plain, lack = _as_it_is(problem, to_cure)
    baseline = problem.fault.baseline_for(bad)
    search = plain and RemedySearch(loop, plain, adapters=adapters, baseline=baseline)

    def tried(name: str, remedy: Remedy, why_not: str = "") -> Workaround:
        gpu = bad.adapter.index if remedy.adapter is None else remedy.adapter
        found = Workaround(name, None, lack or why_not, gpu, remedy)
        if not (search and plain) or why_not:
            return found
        try:
            ((_, attempt),) = search.tried([remedy])
        except OutOfTime:
            return replace(found, reason=_NO_TIME)
        return _with_outcome(found, attempt, plain, problem.fault)

    for remedy, why_not in settings_for(bad).items():
        yield tried(str(remedy.setting), remedy, why_not)
    for gpu in (gpus := distinct(adapters, bad.adapter)[1:]):
        yield tried(f"adapter {gpu.index}, {gpu.name}", Remedy(adapter=gpu.index))
    if not gpus:
        yield Workaround("another adapter", None, "this machine has none", bad.adapter.index)
    files.remove((problem.case.folder.path / REWRITTEN).parent)
    yield _rewritten(problem, to_cure, plain) if plain else tried(_REWRITTEN, Remedy())


def _as_it_is(problem: Problem, to_cure: ModelToCure) -> tuple[Attempt | None, str]:
    """Show the fault once more, or say why not. Nothing can cure a fault that does not show."""
    fault, lack = problem.fault, _NO_TIME
    for reuse in () if problem.is_out_of_time else (fault.bad, None):
        baseline = fault.baseline_for(fault.bad)
        plain = to_cure.attempt(
            to_cure.unchanged, fault.bad, timed=True, baseline=baseline, reuse=reuse
        )
        if fault.is_shown(plain.judgement.verdict, plain.outcome.record.ending):
            return plain, ""
        lack = f"{fault.bad} is {plain.judgement.verdict.value} here without it"
        problem.runner.retire(fault.bad)  # What earlier models left in its memory may hide it.
    return None, lack


def _with_outcome(found: Workaround, attempt: Attempt, plain: Attempt, fault: Fault) -> Workaround:
    verdict = attempt.judgement.verdict
    if not attempt.is_good:
        is_same = fault.raised and fault.is_shown(verdict, attempt.outcome.record.ending)
        reason = "the same error" if is_same else attempt.judgement.reason
        return replace(found, works=False if verdict.is_failure else None, reason=reason)
    slowdown = attempt.seconds / plain.seconds if attempt.seconds and plain.seconds else None
    return replace(found, works=True, reason="", seconds=attempt.seconds, slowdown=slowdown)


def _rewritten(problem: Problem, to_cure: ModelToCure, plain: Attempt) -> Workaround:
    """Rewrite the model as `fix` does."""
    bad = problem.fault.bad
    found = Workaround(_REWRITTEN, None, _NO_TIME, bad.adapter.index)
    if problem.fault.verdict is Verdict.SLOW:
        return replace(found, reason="rewrites are sought only for a model that fails")
    if problem.is_out_of_time:
        return found
    faults = faults_under(problem.runner, bad)
    search = CureSearch(to_cure, bad, faults, "", lambda _: None, tries_setups=False)
    search.run(problem.deadline, plain)
    cure = search.after
    if search.ran_out_of_time:
        return found
    if not (cure.is_good and cure.draft.changes and cure.setup == bad):
        works = False if cure.judgement.verdict.is_failure else None
        return replace(found, works=works, reason="no rewrite is shown to make it good")
    publish(to_cure, cure.draft, problem.case.folder.path / REWRITTEN)
    remedy = cure.remedy_for(bad)
    name = f"{_REWRITTEN}: {remedy.edits}"
    found = replace(found, name=name, remedy=remedy, model=REWRITTEN.as_posix())
    return _with_outcome(found, cure, plain, problem.fault)
