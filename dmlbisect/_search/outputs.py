"""Describes each output of a finished run: its errors, its limit and where it is wrong."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict

import numpy as np

from .._formats.verdict import Verdict
from .._judge.bounds import OutputReference
from .._judge.compare import Tolerance
from .._judge.judgement import Judgement
from .._judge.limit import Limit, plain_limit
from .._judge.location import locate_errors
from .._judge.tensor import Tensor, is_comparable
from .._trial.evidence import Ending
from .._trial.log.answer import OutputRecord, Wrong
from .._trial.reference import Output, Reference
from .._trial.runner import Outcome
from .._trial.setup import Setup
from .._worker.limits import misfits

Trials = Sequence[tuple[Outcome, Judgement]]


def describe_outputs(
    reference: Reference, trials: Trials, bad: Setup, value_of: Callable[[Setup], str] = str
) -> tuple[OutputRecord, ...]:
    """Describe each output, and a wrong one as the setup `bad` gave it."""
    return tuple(_output(reference, each, trials, bad, value_of) for each in reference.outputs())


def _output(
    reference: Reference,
    output: Output,
    trials: Trials,
    bad: Setup,
    value_of: Callable[[Setup], str],
) -> OutputRecord:
    expected, tolerance, load = reference.of(output), reference.tolerance, reference.folder.tensor
    right, records = expected.reference, [outcome.record for outcome, _ in trials]
    verdicts = [judgement.outputs.get(output.label) for _, judgement in trials]
    differences = [outcome.measurement.differences.get(output.label) for outcome, _ in trials]
    wrong_in = tuple(n for n, verdict in enumerate(verdicts) if verdict is Verdict.WRONG)
    endings = {n: r.ending for n, r in enumerate(records) if r.ending and r.setup.size == bad.size}
    good = {
        tensor
        for n, ending in endings.items()
        if verdicts[n] is Verdict.GOOD
        for tensor in output.tensors(ending)
    }
    worst = {n: _worst_tensor(reference, output, endings[n]) for n in wrong_in if n in endings}
    passing, failing = ([load(t) for t in set(each) if t] for each in (good, worst.values()))
    passing = [tensor for tensor in passing if is_comparable(tensor, right)]
    limit = (
        Limit(tolerance.rtol, tolerance.atol)
        if tolerance
        else plain_limit(expected, passing, failing)
    )
    wrong = None
    if worst:
        shown = min(worst, key=lambda n: records[n].setup != bad)
        tensor, found = worst[shown], trials[shown][0].measurement.differences[output.label]
        where = locate_errors(load(tensor), expected, tolerance) if tensor else None
        first = reference.difference(output, output.tensors(endings[shown])[0])
        wrong = Wrong(
            value_of(records[shown].setup), found.words, tensor, where, first.zone < found.zone
        )

    def breaks_limit(actual: Tensor) -> bool:
        each = (misfits(a, b, asdict(limit)) for a, b, *_ in expected.gaps(actual))
        return sum(each) > limit.allowed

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
        is_cache=expected.is_cache,
    )


def _floors(expected: OutputReference, tolerance: Tolerance | None) -> Iterator[float]:
    """Yield the median floor of each piece, since a mask's floor says nothing of the rest."""
    for bounds in expected.all_bounds() if expected.is_float else ():
        floors = tolerance.atol + tolerance.rtol * bounds.size if tolerance else bounds.wide_floor
        yield float(np.median(floors))


def _worst_tensor(reference: Reference, output: Output, ending: Ending) -> str | None:
    """Return the worst of a session's runs, or None if one gave another shape or type."""
    right, runs = reference.of(output).reference, output.tensors(ending)
    if not all(run and is_comparable(reference.folder.tensor(run), right) for run in runs):
        return None
    return max(runs, key=lambda run: reference.difference(output, run).weight)
