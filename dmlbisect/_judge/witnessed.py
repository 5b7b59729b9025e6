"""Holds a good replay against what the program itself got."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from .._formats.difference import Zone
from .._formats.verdict import Verdict
from .._trial.case import TestCase
from .._trial.feeds import Feed
from .._trial.log.records import FindingsRecord, TrialRecord
from .._trial.reference import RUNS
from .._trial.runner import Runner, TrialRun
from .closeness import SAME
from .cpu import RunFiles, cpu_for
from .expectation import values_of
from .judgement import Judgement, summed_up
from .logged import LoggedExpectation
from .outputs import judge_outputs
from .quick import is_close
from .trial import by_label


def against_the_program(
    runner: Runner, case: TestCase, run: TrialRun, good: Judgement
) -> Judgement:
    """Keep `good` only if the program did not fail, or if a change has cured what was replayed."""
    record, witness = run.record, case.witness
    if not (witness and witness.is_about(record.setup, record.dll_sha256)):
        return good
    is_as_it_ran = witness.has_options_of(record.setup) and not case.file
    if not is_as_it_ran and _has_failed(case, record):
        return good
    verdict, words = witness.failure or _recorded_outputs(runner, case, run)
    if verdict.is_failure:
        reason = f"the program {words}, and that was not reproduced"
        return replace(good.left_open(reason), witnessed=verdict)
    if verdict is not Verdict.GOOD and is_as_it_ran:
        return good.left_open(f"the replay is good, but the program {words}")
    return good


def has_shown_a_fault(case: TestCase) -> bool:
    """Tell whether these inputs gave wrong outputs under another setup, or before a rewrite."""
    key = case.reference.record.key
    return any(
        found.zone is Zone.BEYOND
        for record in case.folder.records
        if isinstance(record, FindingsRecord) and record.reference == key
        for found in record.differences.values()
    )


def _has_failed(case: TestCase, like: TrialRecord) -> bool:
    """Tell whether any replay has shown a failure, or one with the same DLL has not run through."""
    return has_shown_a_fault(case) or any(
        record.ending.report.stage in ("session", "run", "repeats")
        for record in case.folder.records
        if isinstance(record, TrialRecord) and record.dll_sha256 == like.dll_sha256
        if record.ending
    )


def _recorded_outputs(runner: Runner, case: TestCase, run: TrialRun) -> tuple[Verdict, str]:
    """Judge those of the program's outputs that are not the replay's."""
    assert case.witness
    runs = [*map(run.files_of, run.report.outputs[0][::RUNS])]
    replayed = values_of(range(len(runs)), runs)
    got = values_of(case.witness.outputs, [{**each} for each in case.witness.outputs.values()])
    with cpu_for(runner, case) as cpu:
        whole = LoggedExpectation(cpu, case, write=run.is_logged)
        unlike = [
            value
            for value, tensor in got.items()
            if value in whole.values and value in replayed
            if not is_close(tensor, replayed[value], SAME)
        ]
        if not unlike:
            return Verdict.GOOD, ""
        found = judge_outputs(whole, replayed | got, _no_cuts, case.reference.tolerance, unlike)
    judgement = summed_up(by_label(case.reference, found))
    return judgement.verdict, f"got other outputs ({judgement.reason})"


@contextmanager
def _no_cuts(names: Sequence[str], feeds: Sequence[Feed]) -> Iterator[RunFiles]:
    """The program's inner values are gone."""
    yield []
