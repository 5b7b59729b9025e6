"""Describes each output of a finished run: its errors, its limit and where it is wrong."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np

from .._judge.bounds import OutputReference
from .._judge.compare import Tolerance
from .._judge.judgement import Judgement, Measurement
from .._judge.limit import Limit, plain_limit
from .._judge.location import locate_errors
from .._judge.tensor import Tensor, is_comparable, pieces
from .._judge.verdict import Verdict
from .._trial.evidence import Ending
from .._trial.log.answer import OutputRecord, Wrong
from .._trial.log.records import TrialRecord
from .._trial.reference import Output, Yardstick
from .._trial.setup import Setup
from .repro import misfits


@dataclass(frozen=True)
class Judged:
    value: str
    record: TrialRecord
    measured: Measurement
    judgement: Judgement


def describe_outputs(
    yardstick: Yardstick, trials: list[Judged], bad: Setup
) -> tuple[OutputRecord, ...]:
    """Wrong outputs are shown as `bad` gave them, where it did. Its size is the yardstick's."""
    return tuple(_output(yardstick, output, trials, bad) for output in yardstick.outputs())


def _output(yardstick: Yardstick, output: Output, trials: list[Judged], bad: Setup) -> OutputRecord:
    truth, tolerance, load = yardstick.truth(output), yardstick.tolerance, yardstick.folder.tensor
    reference = truth.reference
    verdicts = [trial.judgement.outputs.get(output.label) for trial in trials]
    wrong_in = tuple(n for n, verdict in enumerate(verdicts) if verdict is Verdict.WRONG)
    alike = {n: t.record.ending for n, t in enumerate(trials) if t.record.setup.size == bad.size}
    endings = {n: ending for n, ending in alike.items() if ending}
    good = {
        tensor
        for n, ending in endings.items()
        if verdicts[n] is Verdict.GOOD
        for tensor in output.tensors(ending)
    }
    worst = {n: _worst_tensor(yardstick, output, endings[n]) for n in wrong_in if n in endings}
    passing, failing = ([load(t) for t in set(each) if t] for each in (good, worst.values()))
    passing = [tensor for tensor in passing if is_comparable(tensor, reference)]
    limit = (
        Limit(tolerance.rtol, tolerance.atol) if tolerance else plain_limit(truth, passing, failing)
    )
    wrong = None
    if worst:
        shown = min(worst, key=lambda n: trials[n].record.setup != bad)
        tensor, words = worst[shown], trials[shown].measured.differences[output.label].words
        damage = locate_errors(load(tensor), truth, tolerance) if tensor else None
        wrong = Wrong(trials[shown].value, words, tensor, damage)

    def breaks_limit(actual: Tensor) -> bool:
        return (
            sum(misfits(a, b, asdict(limit)) for a, b in pieces(actual, reference)) > limit.allowed
        )

    differences = [trial.measured.differences.get(output.label) for trial in trials]
    return OutputRecord(
        number=output.number,
        name=output.name,
        dtype="str" if reference.dtype.kind == "U" else reference.dtype.name,
        shape=reference.shape,
        tensor=output.expected.tensor,
        floor=min(max(_floors(truth, tolerance), default=0.0), 1e300),
        limit=limit,
        limit_agrees=all(map(breaks_limit, failing)) and not any(map(breaks_limit, passing)),
        errors=tuple(found.max_abs_error if found else None for found in differences),
        wrong_in=wrong_in,
        wrong=wrong,
    )


def _floors(truth: OutputReference, tolerance: Tolerance | None) -> Iterator[float]:
    """The floor of a typical element in each piece. A mask's would say nothing of the others."""
    for bounds in truth.all_bounds() if truth.is_float else ():
        floors = tolerance.atol + tolerance.rtol * bounds.size if tolerance else bounds.wide_floor
        yield float(np.median(floors))


def _worst_tensor(yardstick: Yardstick, output: Output, ending: Ending) -> str | None:
    """Of the session's runs. None if one of them gave another shape or type, or nothing."""
    reference, runs = yardstick.truth(output).reference, output.tensors(ending)
    if not all(run and is_comparable(yardstick.folder.tensor(run), reference) for run in runs):
        return None
    return max(runs, key=lambda run: yardstick.difference(output, run).weight)
