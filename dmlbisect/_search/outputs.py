"""Describes each output of a finished run: its errors, its limit and where it is wrong."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path

import numpy as np

from .._formats.difference import Tolerance, Zone
from .._formats.tensor import Tensor, is_comparable, pieces
from .._formats.verdict import Verdict
from .._formats.wrong_output import Limit
from .._judge.bounds import OutputReference
from .._judge.caches import without_unused_rows
from .._judge.cpu import cpu_for
from .._judge.expectation import ValueAt
from .._judge.limit import plain_limit
from .._judge.location import locate_errors
from .._judge.logged import LoggedExpectation, expected_values
from .._judge.noise import measure_noise
from .._judge.quick import described
from .._judge.verdict import Outcome
from .._trial.case import TestCase
from .._trial.log.answer import OutputRecord, Wrong
from .._trial.reference import Output, Reference
from .._trial.runner import Runner
from .._trial.setup import Setup
from .._worker.limits import misfits


def describe_outputs(
    runner: Runner,
    case: TestCase,
    outcomes: Sequence[Outcome],
    bad: Setup,
    value_of: Callable[[Setup], str] = str,
) -> tuple[OutputRecord, ...]:
    """Describe each output, and a wrong one as the setup `bad` gave it."""
    references = _references(runner, case, outcomes)
    return tuple(
        _output(
            case.reference,
            each,
            references[ValueAt(each.number, each.name)],
            outcomes,
            bad,
            value_of,
        )
        for each in case.reference.outputs()
    )


def _references(
    runner: Runner, case: TestCase, outcomes: Sequence[Outcome]
) -> Mapping[ValueAt, OutputReference]:
    """Measure the noise only if a limit has to tell wrong outputs from it. Otherwise guess it."""
    is_wrong = any(Verdict.WRONG in each.judgement.outputs.values() for each in outcomes)
    if is_wrong and not case.reference.tolerance:
        with cpu_for(runner, case) as cpu:
            return LoggedExpectation(cpu, case).noises.references
    folder, epsilon = (
        Path(tempfile.mkdtemp(dir=runner.space.scratch)),
        case.model.arithmetic.epsilon,
    )
    return {
        value: OutputReference(tensor, measure_noise(tensor, (), epsilon, file=folder / f"{n}.npy"))
        for n, (value, tensor) in enumerate(expected_values(case.reference).items())
    }


def _output(
    reference: Reference,
    output: Output,
    expected: OutputReference,
    outcomes: Sequence[Outcome],
    bad: Setup,
    value_of: Callable[[Setup], str],
) -> OutputRecord:
    tolerance, right = reference.tolerance, expected.reference
    differences = [each.judgement.differences.get(output.label) for each in outcomes]
    zones = [found and found.zone for found in differences]
    wrong_in = tuple(n for n, zone in enumerate(zones) if zone is Zone.BEYOND)

    @cache
    def load(name: str) -> Tensor:
        tensor = reference.folder.tensor(name)
        return without_unused_rows(tensor, right) if output.expected.is_cache else tensor

    tensors = {
        n: output.tensors(each.record.ending)
        for n, each in enumerate(outcomes)
        if each.record.ending and differences[n] and each.record.setup.size == bad.size
    }
    good = {name for n, names in tensors.items() if zones[n] is Zone.WITHIN for name in names}
    worst = {n: _worst(tensors[n], load, right) for n in wrong_in if n in tensors}
    passing = [load(name) for name in good if name and is_comparable(load(name), right)]
    failing = [load(name) for name in {*worst.values()} if name]
    limit = (
        Limit(tolerance.rtol, tolerance.atol)
        if tolerance
        else plain_limit(expected, passing, failing)
    )
    wrong = None
    if worst:
        shown = min(worst, key=lambda n: outcomes[n].record.setup != bad)
        name, found = worst[shown], outcomes[shown].judgement.differences[output.label]
        where = locate_errors(load(name), expected, tolerance) if name else None
        value = value_of(outcomes[shown].record.setup)
        wrong = Wrong(value, found.words, name, where, found.on_second_run or found.in_repeats)

    def breaks_limit(actual: Tensor) -> bool:
        counts = (misfits(a, b, asdict(limit)) for a, b in pieces(actual, right))
        return sum(counts) > limit.allowed

    return OutputRecord(
        number=output.number,
        name=output.name,
        dtype="str" if right.dtype.kind == "U" else right.dtype.name,
        shape=right.shape,
        tensor=output.expected.tensor,
        floor=min(max(_floors(expected, tolerance), default=0.0), 1e300),
        limit=limit,
        limit_agrees=all(map(breaks_limit, failing)) and not any(map(breaks_limit, passing)),
        errors=tuple(found.max_abs_error if found else None for found in differences),
        wrong_in=wrong_in,
        wrong=wrong,
        is_cache=output.expected.is_cache,
    )


def _worst(names: Sequence[str | None], load: Callable[[str], Tensor], right: Tensor) -> str | None:
    """Return the run that is furthest off, or None if one gave another shape or type."""
    found = {name: described(load(name), right, Zone.BEYOND) for name in names if name}
    if None in names or any(each.max_abs_error is None for each in found.values()):
        return None
    return max(found, key=lambda name: (not found[name].is_numeric, found[name].max_abs_error))


def _floors(expected: OutputReference, tolerance: Tolerance | None) -> Iterator[float]:
    """Yield the median floor of each piece, since a mask's floor says nothing of the rest."""
    for bounds in expected.all_bounds() if expected.is_float else ():
        floors = tolerance.atol + tolerance.rtol * bounds.size if tolerance else bounds.wide_floor
        yield float(np.median(floors))
