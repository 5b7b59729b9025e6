"""Proves a changed model equal to the original on the CPU."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from onnx import ModelProto

from ..._judge.verdict import Verdict
from ..._model.inputs.arrays import Array, Arrays
from ..._model.inputs.generate import generate
from ..._model.inputs.resize import resized
from ..._model.model import Model
from ..._trial.compute import keep_inputs
from ..._trial.conversion import judge_on_cpu
from ..._trial.draws import for_reference, save_feed
from ..._trial.evidence import how_it_failed
from ..._trial.log.folder import RunFolder
from ..._trial.make_case import make_case
from ..._trial.pool import JobResult
from ..._util.errors import DmlBisectError, InputError
from ..._util.progress import Progress
from .draft import Equality, Subject

_MOST_DIMENSIONS = 6
_SEED = 14  # Any seed does that users are unlikely to give as --seed.
_STEPS = {2: 1, 4: 16, 8: 16}  # By the bytes of a float: how many of its steps count as equal.


@dataclass(frozen=True)
class _Variation:
    words: str
    arrays: Arrays
    empty: str = ""  # the dimension that is 0 in it, if it was made so
    own: bool = False


def prove_equal(subject: Subject, changed: ModelProto) -> Equality:
    """Compare on the user's inputs, on generated ones, and at other sizes of each free dimension.

    Inputs that the original refuses do not count. A difference at size 0 becomes a condition.
    """
    case = subject.case
    sets = [{n: case.folder.array(t) for n, t in s.items()} for s in case.reference.record.inputs]
    variations = [_Variation("the given inputs", arrays, own=True) for arrays in sets]
    variations += _others(case.model, sets[0])
    with subject.runner.space.progress.working("Comparing the changed model on the CPU"):
        models = {"reference": subject.variants.original, "changed": changed}
        files = [subject.variants.file_of(for_reference(m), name) for name, m in models.items()]
        # The CPU itself may crash on inputs that the model was not made for.
        filled = [each for each in variations if not each.empty]
        for some in (variations, filled, variations[: len(sets)]):
            with tempfile.TemporaryDirectory(dir=subject.runner.space.scratch) as scratch:
                feeds = [save_feed(v.arrays, Path(scratch), str(n)) for n, v in enumerate(some)]
                with subject.runner.run_reference(
                    subject.source,
                    [(file, feeds) for file in files],
                    case.model.arithmetic,
                    case.reference.record.optimisation,
                    case.timeout * len(feeds),
                    lenient=True,
                ) as result:
                    if (report := result.ending.report).stage == "done":
                        return _compared(subject, files[1], some, result)
            if report.error:
                break
    return Equality(f"on the CPU it {how_it_failed(result.ending)}")


def _compared(
    subject: Subject, file: Path, variations: Sequence[_Variation], result: JobResult
) -> Equality:
    equal, conditions = list[str](), list[str]()
    for variation, old, new in zip(variations, *result.ending.report.outputs, strict=True):
        if not (old or variation.own):
            continue
        verdict = Verdict.GOOD
        if old.keys() != new.keys() or not old:
            verdict = Verdict.ERROR
        elif not _are_all_close(result, old, new):
            verdict = _within_noise(subject, file, variation)
        if verdict is Verdict.GOOD:
            equal.append(variation.words)
        elif variation.empty:
            conditions.append(f"{variation.empty} is not 0")
        elif variation.own or verdict.is_failure:
            return Equality(f"on the CPU it is not equal to the original with {variation.words}")
    return Equality("", (*dict.fromkeys(equal),), (*conditions,))


def _are_all_close(result: JobResult, old: Mapping[str, str], new: Mapping[str, str]) -> bool:
    return all(is_close(result.array(file), result.array(new[name])) for name, file in old.items())


def is_close(old: Array, new: Array) -> bool:
    """Tell whether each element is within a few steps of its own size, which needs no noise."""
    if (old.shape, old.dtype) != (new.shape, new.dtype) or old.dtype.kind != "f":
        return old.dtype == new.dtype and np.array_equal(old, new)
    steps = _STEPS[old.dtype.itemsize] * float(np.finfo(old.dtype).eps)
    return np.array_equal(old, new) or np.allclose(old, new, rtol=steps, atol=0, equal_nan=True)


def _within_noise(subject: Subject, file: Path, variation: _Variation) -> Verdict:
    """Judge the changed model as a trial is judged, against the original and its noise."""
    runner, case = subject.runner, subject.case
    if variation.own:
        return judge_on_cpu(runner, case, file, subject.source).verdict
    with (
        tempfile.TemporaryDirectory(dir=runner.space.scratch) as scratch,
        RunFolder.open(Path(scratch), Progress()) as folder,
        suppress(DmlBisectError),
    ):
        inputs, tolerance = keep_inputs(folder, [variation.arrays]), case.reference.tolerance
        other = make_case(runner, folder, case.model, inputs, subject.source, tolerance)
        return judge_on_cpu(runner, other, file, subject.source).verdict
    return Verdict.UNTESTABLE


def _others(model: Model, arrays: Arrays) -> Iterator[_Variation]:
    """Yield inputs of the same shapes, and then of other sizes along one dimension at a time."""
    with suppress(InputError):
        yield _Variation("generated inputs", _generated(model, arrays))
    sizes = {
        name: size
        for wanted in model.inputs
        if wanted.name in arrays
        for name, size in zip(wanted.shape or (), arrays[wanted.name].shape, strict=False)
        if isinstance(name, str)
    }
    for name, size in list(sizes.items())[:_MOST_DIMENSIONS]:
        label = "each unnamed dimension" if name == "?" else name
        for other in sorted({size // 2 or 3, size + 1, 0} - {size}, reverse=True):
            with suppress(InputError):
                some = resized(model, arrays, name, other) if size else None
                some = some or _generated(model, arrays, name, other)
                yield _Variation(f"{label} = {other}", some, label * (other == 0))


def _generated(model: Model, like: Arrays, dimension: str = "", size: int = 0) -> Arrays:
    specs, kept = [], dict(like)
    for wanted in model.inputs:
        if wanted.name in like and like[wanted.name].ndim and not wanted.optional:
            shape = kept.pop(wanted.name).shape
            names = wanted.shape or (None,) * len(shape)
            sizes = (size if name == dimension else n for name, n in zip(names, shape, strict=True))
            specs.append(f"{wanted.name}={'x'.join(map(str, sizes))}")
    if not specs:
        raise InputError("The model has no input that can be generated.")
    return {**kept, **generate(model, specs, _SEED, kept)[0]}
