"""The verdict on a case under a setup. Every command gets its verdicts here, and nowhere else."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .._env.sources.source import Unavailable
from .._formats.difference import Zone
from .._formats.verdict import Verdict
from .._trial.case import TestCase
from .._trial.evidence import examine
from .._trial.log.folder import RunFolder
from .._trial.log.records import TrialRecord
from .._trial.program import ProgramCase
from .._trial.raised import Raised
from .._trial.runner import AnyCase, Logging, Runner, TrialRun
from .._trial.setup import Setup
from .._trial.timing import Timing, judge_timing
from .._util import listed_briefly
from .judgement import Judgement, summed_up
from .trial import differences_in
from .witnessed import against_the_program, has_shown_a_fault

_MISHAPS = (Verdict.CRASH, Verdict.HANG)
_MOST_ATTEMPTS = 3


@dataclass(frozen=True)
class Outcome:
    record: TrialRecord
    judgement: Judgement
    replayed: bool = False  # whether it came from the log
    earlier: tuple["Outcome", ...] = ()  # the attempts before it that had to be repeated

    @property
    def error(self) -> Raised | None:
        ending = self.record.ending
        return ending.raised if ending and self.judgement.verdict is Verdict.ERROR else None

    @property
    def exhaustion(self) -> str | None:
        return self.error.exhaustion if self.error else None

    @property
    def failed_in_repeats(self) -> bool:
        """Tell whether it failed only under threads or in a long run, and so perhaps by chance."""
        ending, found = self.record.ending, self.judgement.differences.values()
        if not (ending and self.record.setup.own.has_repeats and self.judgement.verdict.is_failure):
            return False
        wrong = [each.in_repeats for each in found if each.zone is Zone.BEYOND]
        return ending.report.stage == "repeats" or (bool(wrong) and all(wrong))


def verdict_on(
    runner: Runner,
    case: AnyCase,
    setup: Setup,
    *,
    baseline: Setup | None = None,
    reuse: Setup | None = None,
    log: Logging = "replay",
    upcoming: Sequence[Setup] = (),
) -> Outcome:
    """Try `case` under `setup` until its verdict counts.

    The further arguments are those of `Runner.trial`. They say where the trial runs and is logged,
    and none of them changes how it is judged.
    """
    attempts: list[Outcome] = []
    while not _is_settled(attempts):
        try:
            with runner.trial(case, setup, baseline, reuse, log, upcoming) as run:
                if not run.is_suspect:
                    attempts.append(outcome_of(runner, case, run))
        except Unavailable as problem:
            return not_run(runner, case.folder, setup, str(problem))
    *earlier, last = attempts
    mishaps = [each for each in earlier if each.judgement.verdict in _MISHAPS]
    if mishaps and last.judgement.verdict is Verdict.GOOD:
        how = mishaps[0].judgement.reason
        reason = f"it was right in two trials of three, and in the first it {how}"
        last = replace(last, judgement=last.judgement.left_open(reason))
    shown = (each for each in earlier if each.judgement.verdict is not Verdict.GOOD)
    return replace(last, earlier=(*shown,))


def not_run(runner: Runner, folder: RunFolder, setup: Setup, why: str) -> Outcome:
    record = TrialRecord("", setup, runner.space.host_facts.build, None, None, why)
    folder.append(record)
    return Outcome(record, Judgement(Verdict.UNTESTABLE, why))


def outcome_of(runner: Runner, case: AnyCase, run: TrialRun) -> Outcome:
    """Judge one attempt. One that did not run to its end takes no run of the CPU."""
    record = run.record
    assert record.ending
    if isinstance(case, ProgramCase):
        judgement = Judgement(*case.examined(record))
    elif failure := examine(record.ending, record.setup, record.dll_sha256):
        judgement = Judgement(*failure)
    else:
        judgement = _earned(summed_up(differences_in(runner, case, run)), case, record.timing)
        if judgement.verdict is Verdict.GOOD:
            judgement = against_the_program(runner, case, run, judgement)
    return Outcome(record, judgement, run.is_replayed)


def _is_settled(attempts: Sequence[Outcome]) -> bool:
    """A crash or a hang counts if it comes again. Until then, it also keeps a trial from good."""
    if not attempts:
        return False
    last = attempts[-1]
    verdict, record = last.judgement.verdict, last.record
    mishaps = sum(each.judgement.verdict in _MISHAPS for each in attempts)
    if len(attempts) >= _MOST_ATTEMPTS or mishaps > 1 or last.failed_in_repeats:
        return True
    if verdict is Verdict.UNTESTABLE:
        is_unlucky = record.timing or (record.ending and record.ending.died)
        return not is_unlucky or len(attempts) > 1
    return not mishaps or verdict not in (*_MISHAPS, Verdict.GOOD)


def _earned(judgement: Judgement, case: TestCase, timing: Timing | None) -> Judgement:
    """Keep `good` only if every output was judged, and the inputs could have shown a fault."""
    if judgement.verdict is not Verdict.GOOD:
        return judgement
    record = case.reference.record
    if record.blank and not has_shown_a_fault(case):
        name, kind = next(iter(record.blank.items()))
        reason = f"the output {name!r} is {kind} on both sides, so these inputs could show no fault"
        return judgement.left_open(reason)
    if timing:
        verdict, reason = judge_timing(timing)
        found = judgement.differences if verdict is not Verdict.UNTESTABLE else {}
        judgement = Judgement(verdict, reason, differences=found)
    if record.refused and judgement.verdict is Verdict.GOOD:
        which = listed_briefly([*map(repr, record.refused)])
        reason = f"the output {which} could not be judged, and the others agree"
        return replace(judgement.left_open(reason), is_partial=True)
    return judgement
