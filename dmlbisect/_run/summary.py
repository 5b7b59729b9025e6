"""Sums a finished run up, so that its reports need neither the model nor the cache."""

import importlib.metadata
import platform
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.text import without_secrets
from .._judge.bounds import bounds_of
from .._judge.damage import find_damage
from .._judge.evidence import Verdict
from .._judge.limit import Limit, plain_limit
from .._judge.noise import distance
from .._judge.verdict import Judgement, Measured, judge
from .._log.answer import AnswerRecord, Asked, OutputRecord, Surroundings, Wrong
from .._log.records import TrialRecord
from .._log.result import Result
from .._pin.release import release_of
from .._report.privacy import private_here
from .._report.repro import is_wrong
from .lab import Lab
from .measure import Output, Yardstick


@dataclass(frozen=True)
class Judged:
    record: TrialRecord
    measured: Measured
    judgement: Judgement


def sum_up(lab: Lab, result: Result) -> AnswerRecord:
    bench, options = lab.bench, lab.bench.options
    places, space = options.places, bench.space
    folders = {"<cache>": space.cache.root, "<run>": bench.folder.path}
    folders |= {"<model>": bench.model.path.parent, "<folder>": Path.cwd()}
    return AnswerRecord(
        result=result,
        asked=Asked(
            sources=tuple(map(_anywhere, places.sources)),
            tolerance=options.tolerance,
            fault=options.fault.value if options.fault else None,
            timeout=bench.timeout,
        ),
        surroundings=Surroundings(
            system=_system(),
            host=space.host_facts.build,
            tool=importlib.metadata.version("dmlbisect"),
            private=private_here(folders),
        ),
        outline=bench.model.outline,
        arithmetic=bench.model.arithmetic,
        reference=bench.reference,
        trials=tuple(record for record, _ in lab.done),
        outputs=describe_outputs(bench.yardstick, lab.done, result.first_bad),
        releases=tuple(release_of(dll, space.store) for _, dll in sorted(lab.dlls.items())),
    )


def describe_outputs(
    yardstick: Yardstick, done: Sequence[tuple[TrialRecord, Measured]], bad: str | None
) -> tuple[OutputRecord, ...]:
    """Wrong outputs are shown as the release `bad` gave them, where it did."""
    judgements = judge([measured for _, measured in done])
    trials = [Judged(*pair, judgement) for pair, judgement in zip(done, judgements, strict=True)]
    return tuple(_output(yardstick, output, trials, bad) for output in yardstick.outputs())


def _output(
    yardstick: Yardstick, output: Output, trials: list[Judged], bad: str | None
) -> OutputRecord:
    reference, noise = yardstick.truth(output)
    arithmetic, tolerance, load = yardstick.arithmetic, yardstick.tolerance, yardstick.folder.array
    wrong_in = tuple(n for n, trial in enumerate(trials) if output.label in trial.judgement.wrong)
    good = [trial for trial in trials if trial.judgement.verdict is Verdict.GOOD]
    worst = {n: _worst_tensor(yardstick, output, trials[n].record, reference) for n in wrong_in}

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
    if wrong_in:
        shown = min(wrong_in, key=lambda n: trials[n].record.value != bad)
        tensor, words = worst[shown], trials[shown].measured.differences[output.label].words
        damage = None
        if tensor:
            damage = find_damage(load(tensor), reference, noise, arithmetic, tolerance)
        wrong = Wrong(trials[shown].record.value, words, tensor, damage)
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


def _anywhere(source: str) -> str:
    """`source`, as it can be named from another folder."""
    is_folder = source not in ("nuget", "pypi") and "://" not in source
    return str(Path(source).resolve()) if is_folder else without_secrets(source)


def _system() -> str:
    if platform.system() == "Windows":
        return f"Windows {platform.release()} ({platform.version()})"
    with suppress(OSError):
        return f"Linux ({platform.freedesktop_os_release()['PRETTY_NAME']})"
    return platform.system()
