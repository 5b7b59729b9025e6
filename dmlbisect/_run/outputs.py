"""Describes each output of a finished run: its errors, its limit and where it is wrong."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._judge.bounds import bounds_of
from .._judge.damage import find_damage
from .._judge.evidence import Verdict
from .._judge.limit import Limit, plain_limit
from .._judge.noise import distance
from .._judge.verdict import Judgement, Measured
from .._log.answer import OutputRecord, Wrong
from .._log.records import TrialRecord
from .._log.setup import Setup
from .._report.repro import is_wrong
from .measure import Output, Yardstick


@dataclass(frozen=True)
class Judged:
    value: str
    record: TrialRecord
    measured: Measured
    judgement: Judgement


def describe_outputs(
    yardstick: Yardstick, trials: list[Judged], bad: Setup
) -> tuple[OutputRecord, ...]:
    """Wrong outputs are shown as `bad` gave them, where it did. Its size is the yardstick's."""
    return tuple(_output(yardstick, output, trials, bad) for output in yardstick.outputs())


def _output(yardstick: Yardstick, output: Output, trials: list[Judged], bad: Setup) -> OutputRecord:
    reference, noise = yardstick.truth(output)
    arithmetic, tolerance, load = yardstick.arithmetic, yardstick.tolerance, yardstick.folder.array
    wrong_in = tuple(n for n, trial in enumerate(trials) if output.label in trial.judgement.wrong)
    alike = {n: trial for n, trial in enumerate(trials) if trial.record.setup.size == bad.size}
    good = [trial for trial in alike.values() if trial.judgement.verdict is Verdict.GOOD]
    worst = {
        n: _worst_tensor(yardstick, output, alike[n].record, reference)
        for n in wrong_in
        if n in alike
    }

    def good_arrays() -> Iterator[NDArray[Any]]:
        endings = filter(None, (trial.record.ending for trial in good))
        return map(load, {t for ending in endings for t in output.tensors(ending) if t})

    def wrong_arrays() -> Iterator[NDArray[Any]]:
        return map(load, set(filter(None, worst.values())))

    limit = (
        Limit(tolerance.rtol, tolerance.atol)
        if tolerance
        else plain_limit(reference, noise, arithmetic, good_arrays(), wrong_arrays())
    )
    wrong = None
    if worst:
        shown = min(worst, key=lambda n: trials[n].record.setup != bad)
        tensor, words = worst[shown], trials[shown].measured.differences[output.label].words
        damage = None
        if tensor:
            damage = find_damage(load(tensor), reference, noise, arithmetic, tolerance)
        wrong = Wrong(trials[shown].value, words, tensor, damage)
    floor = 0.0
    if reference.dtype.kind == "f":
        bounds = bounds_of(reference, noise, arithmetic)
        floors = tolerance.atol + tolerance.rtol * bounds.size if tolerance else bounds.floor
        floor = min(float(floors[bounds.live].max(initial=0)), 1e300)
    differences = [trial.measured.differences.get(output.label) for trial in trials]
    return OutputRecord(
        number=output.number,
        name=output.name,
        dtype="str" if reference.dtype.kind == "U" else reference.dtype.name,
        shape=reference.shape,
        tensor=output.expected.tensor,
        floor=floor,
        limit=limit,
        limit_agrees=all(is_wrong(a, reference, asdict(limit)) for a in wrong_arrays())
        and not any(is_wrong(a, reference, asdict(limit)) for a in good_arrays()),
        errors=tuple(found.max_abs_error if found else None for found in differences),
        wrong_in=wrong_in,
        wrong=wrong,
    )


def _worst_tensor(
    yardstick: Yardstick, output: Output, record: TrialRecord, reference: NDArray[Any]
) -> str | None:
    """Of the session's runs. None if one of them gave another shape or type, or nothing."""
    errors = {}
    for tensor in output.tensors(record.ending) if record.ending else []:
        array = yardstick.folder.array(tensor) if tensor else None
        if array is None or array.shape != reference.shape:
            return None
        if array.dtype != reference.dtype and array.dtype.kind + reference.dtype.kind != "UU":
            return None
        errors[tensor] = np.max(distance(array, reference), initial=0)
    return max(errors, key=errors.__getitem__, default=None)
