"""Judges the outputs of all runs in one trial, unless the log has the findings already."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

from onnx import ModelProto

from .._formats.difference import Difference, Tolerance, Zone
from .._model.model import load
from .._trial.case import TestCase
from .._trial.log import keys
from .._trial.log.records import FindingsRecord
from .._trial.reference import RUNS, Reference
from .._trial.runner import Runner, TrialRun
from .._util import files
from .closeness import SAME
from .cpu import cpu_for
from .expectation import Expectation, ValueAt, Values, values_of
from .logged import METHOD, LoggedExpectation
from .outputs import is_telling, judge_outputs
from .quick import is_close
from .stages import Expose, exposing
from .weigh import Found

Differences = dict[str, Difference]  # by the output's label


def differences_in(runner: Runner, case: TestCase, run: TrialRun) -> Differences:
    folder, (shared_key, own_key) = case.folder, _keys(runner, case, run)
    for key in (own_key, shared_key):
        if logged := folder.last(FindingsRecord, key):
            return logged.differences

    @cache
    def tried() -> ModelProto:
        ((file, _),) = case.tasks(runner.space, run.record.setup)
        return runner.space.variants(case.model).original if file == case.model.path else load(file)

    with cpu_for(runner, case) as cpu:
        whole = LoggedExpectation(cpu, case, write=run.is_logged)
        found = _of_all_runs(case, run, whole, exposing(cpu, tried, run.again))
    # The same outputs mean the same inner values, unless a fault could have left them as they are.
    is_faint = any(each.is_faint for each in found.values())
    is_shared = not is_faint and any(map(is_telling, whole.values.values()))
    record = FindingsRecord(shared_key if is_shared else own_key, case.reference.record.key, found)
    (folder.append if run.is_logged else folder.records.append)(record)
    return found


def judge_both_runs(
    whole: Expectation, first: Values, second: Values, expose: Expose, tolerance: Tolerance | None
) -> Found:
    """Judge a session's first run, and its second where that differs."""
    found = judge_outputs(whole, first, expose, tolerance)
    for value, each in _worse(whole, found, first, second, expose, tolerance).items():
        found[value] = replace(each, words=f"{each.words} on the second run", on_second_run=True)
    return found


def _of_all_runs(case: TestCase, run: TrialRun, whole: Expectation, expose: Expose) -> Differences:
    report, tolerance = run.report, case.reference.tolerance
    first, second = (_values(run, report.outputs[0][number::RUNS]) for number in range(RUNS))
    found = judge_both_runs(whole, first, second, expose, tolerance)
    in_repeats: dict[ValueAt, list[tuple[Difference, int]]] = {}
    for variant in report.variants:
        number = variant.feed // RUNS
        others = {value: tensor for value, tensor in first.items() if value.number != number}
        later = others | values_of([number], [run.files_of(variant.outputs)])
        for value, each in _worse(whole, found, first, later, expose, tolerance).items():
            in_repeats.setdefault(value, []).append((each, variant.count))
    for value, sightings in in_repeats.items():
        worst = max((each for each, _ in sightings), key=lambda each: each.weight)
        count = sum(count for each, count in sightings if each.zone is worst.zone)
        often = f"in {count or 'some'} of {report.repeats} repeats"
        found[value] = replace(worst, words=f"{worst.words} {often}", in_repeats=True)
    return by_label(case.reference, found)


def _worse(
    whole: Expectation,
    found: Found,
    first: Values,
    later: Values,
    expose: Expose,
    tolerance: Tolerance | None,
) -> Found:
    """Return the differences of the outputs that a `later` run has in a worse zone."""
    changed = [
        value
        for value, known in found.items()
        if known.zone is not Zone.BEYOND
        if tolerance or value not in first or not is_close(later.get(value), first[value], SAME)
    ]
    there = judge_outputs(whole, later, expose, tolerance, changed) if changed else {}
    return {value: each for value, each in there.items() if each.zone > found[value].zone}


def by_label(reference: Reference, found: Found) -> Differences:
    labels = {ValueAt(output.number, output.name): output.label for output in reference.outputs()}
    return {labels[value]: each for value, each in found.items()}


def _values(run: TrialRun, outputs: Sequence[Mapping[str, str]]) -> Values:
    return values_of(range(len(outputs)), [*map(run.files_of, outputs)])


def _keys(runner: Runner, case: TestCase, run: TrialRun) -> tuple[str, str]:
    """Return the key of all trials with these very outputs, and that of those under this setup."""
    report, reference = run.report, case.reference
    runs = [*report.outputs[0], *(variant.outputs for variant in report.variants)]
    tensors = [[*map(run.digest_of, each.values())] for each in runs]
    counts = [(variant.feed, variant.count) for variant in report.variants]
    tolerance = keys.tolerance_text(reference.tolerance)
    shared = files.text_digest(
        METHOD, reference.record.key, tolerance, case.changes, tensors, counts
    )
    return shared, files.text_digest(shared, runner.conditions(run.record.setup))
