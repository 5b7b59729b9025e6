"""Proves a changed model equal to the original on the CPU, as a whole."""

import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
from onnx import ModelProto

from .._application.steps import ModelState
from .._formats.verdict import Verdict
from .._model.inputs.arrays import Arrays
from .._model.inputs.generate import generate
from .._model.inputs.resize import resized
from .._model.model import Model
from .._trial.conversion import judge_on_cpu
from .._trial.draws import for_reference, save_feed
from .._trial.evidence import how_it_failed
from .._trial.pool import JobResult
from .._util import InputError, counted
from .draft import Equality, ModelToCure
from .sameness import NoiseSize, noises_of, relative_gap, within_noise

_MOST_DIMENSIONS = 6
_SEED = 14  # Any seed does that users are unlikely to give as --seed.
_STEPS = ((21, 1, 0), (0, 5, 2), (3, 4, 1), (0, 1, 3))  # earlier tokens, new ones, and spare rows
_DRAWN_SIZES, _MOST_JUDGED = 2, 2


@dataclass(frozen=True, eq=False)
class _Variation:
    words: str
    arrays: Arrays
    empty: str = ""  # the dimension that is 0 in it, if it was made so
    own: bool = False
    is_resized: bool = False


def prove_equal(to_cure: ModelToCure, changed: ModelProto) -> Equality:
    """Compare on the user's inputs, on generated ones, and at other sizes of the free dimensions.

    Inputs that the original refuses do not count. A difference at size 0 becomes a condition.
    """
    case = to_cure.case
    sets = [{n: case.folder.array(t) for n, t in s.items()} for s in case.reference.record.inputs]
    variations = [_Variation("the given inputs", arrays, own=True) for arrays in sets]
    state = ModelState.of(case.model, to_cure.session)
    shared = to_cure.session.shares_buffers
    variations += (
        _other_steps(state, sets[-1], shared) if state.axes else _others(case.model, sets[0])
    )
    with to_cure.space.progress.working("Comparing the changed model on the CPU"):
        models = {"reference": to_cure.variants.original, "changed": changed}
        files = [to_cure.variants.file_of(for_reference(m), name) for name, m in models.items()]
        # The CPU itself may crash on inputs that the model was not made for.
        filled = [each for each in variations if not each.empty]
        for some in (variations, filled, variations[: len(sets)]):
            with tempfile.TemporaryDirectory(dir=to_cure.space.scratch) as scratch:
                feeds = [save_feed(v.arrays, Path(scratch), str(n)) for n, v in enumerate(some)]
                with to_cure.runner.run_reference(
                    to_cure.source,
                    [(file, feeds) for file in files],
                    case.model.arithmetic,
                    case.reference.record.optimisation,
                    case.timeout * len(feeds),
                    lenient=True,
                ) as result:
                    if (report := result.ending.report).stage == "done":
                        return _compared(to_cure, files[1], some, result)
            if report.error:
                break
    return Equality(f"on the CPU it {how_it_failed(result.ending)}")


def _compared(
    to_cure: ModelToCure, file: Path, variations: Sequence[_Variation], result: JobResult
) -> Equality:
    """Compare both models' outputs. Only the largest gaps are held against the costly noise."""
    runs, case = zip(variations, *result.ending.report.outputs, strict=True), to_cure.case
    on_own = cache(partial(judge_on_cpu, to_cure.runner, case, file, to_cure.source))
    noises = noises_of(case.reference)
    gaps = [(each, _gap(result, old, new, noises)) for each, old, new in runs if old or each.own]
    others = [(each, gap) for each, gap in gaps if 0 < gap < math.inf and not each.own]
    judged = [each for each, _ in sorted(others, key=lambda pair: -pair[1])[:_MOST_JUDGED]]
    equal, conditions = list[_Variation](), list[str]()
    for variation, gap in gaps:
        if not gap:
            verdict = Verdict.GOOD
        elif variation.own:
            verdict = on_own().verdict
        elif variation.empty:
            verdict = Verdict.WRONG
        elif math.isinf(gap) or variation in judged:
            verdict = within_noise(to_cure, case.model, file, variation.arrays)
        else:
            continue
        if verdict is Verdict.GOOD:
            equal.append(variation)
        elif variation.empty:
            conditions.append(f"{variation.empty} is not 0")
        elif variation.own or verdict.is_failure:
            return Equality(f"on the CPU it is not equal to the original with {variation.words}")
    second = ((each.words, each.arrays) for each, _ in gaps if each.is_resized)
    words = dict.fromkeys(each.words for each in equal)
    return Equality("", (*words,), (*conditions,), second_size=next(second, None))


def _gap(
    result: JobResult,
    old: Mapping[str, str],
    new: Mapping[str, str],
    noises: Mapping[str, NoiseSize],
) -> float:
    """Return the largest relative difference of the outputs, or 0 if all are close."""
    if old.keys() != new.keys() or not old:
        return math.inf
    pairs = ((result.array(old[name]), result.array(new[name]), noises.get(name)) for name in old)
    return max(relative_gap(*each) for each in pairs)


def _other_steps(state: ModelState, like: Arrays, shared: bool) -> Iterator[_Variation]:
    """Yield steps of other lengths. The CPU may not check that their sizes fit together."""
    for earlier, new, spare in _STEPS:
        room = earlier + (new + spare if shared else 0)
        with suppress(InputError):
            arrays = state.step(like, earlier, new, room, _SEED)
            words = f"{counted(state.tokens_in(arrays), 'token')} after {earlier}"
            yield _Variation(words, arrays, is_resized=True)


def _others(model: Model, arrays: Arrays) -> Iterator[_Variation]:
    """Yield inputs of the same shapes, then with one dimension changed, and then with all."""
    with suppress(InputError):
        yield _Variation("generated inputs", _generated(model, arrays, {}))
    sizes = {
        name: size
        for wanted in model.inputs
        if wanted.name in arrays
        for name, size in zip(wanted.shape or (), arrays[wanted.name].shape, strict=False)
        if isinstance(name, str)
    }
    # The largest goes first, since its half is the second size on which a cure is tried.
    for name, size in sorted(sizes.items(), key=lambda each: -each[1])[:_MOST_DIMENSIONS]:
        for other in dict.fromkeys(n for n in (size // 2 or 3, size + 1, 0) if n != size):
            with suppress(InputError):
                some = resized(model, arrays, name, other) if size else None
                some = some or _generated(model, arrays, {name: other})
                empty = "" if other else _label(name)
                yield _Variation(_words({name: other}), some, empty, is_resized=other > 0)
    random = np.random.default_rng(_SEED)
    for _ in range(_DRAWN_SIZES if sizes else 0):
        drawn = {name: int(random.integers(1, size + 5)) for name, size in sizes.items()}
        with suppress(InputError):
            some = _generated(model, arrays, drawn)
            yield _Variation(_words(drawn), some, is_resized=drawn != sizes)


def _label(dimension: str) -> str:
    return "each unnamed dimension" if dimension == "?" else dimension


def _words(sizes: Mapping[str, int]) -> str:
    each = [f"{_label(name)} = {size}" for name, size in sizes.items()]
    return " beside ".join(each[:3]) + (" and others" if each[3:] else "")


def _generated(model: Model, like: Arrays, other_sizes: Mapping[str, int]) -> Arrays:
    specs, kept = [], dict(like)
    for wanted in model.inputs:
        if wanted.name in like and like[wanted.name].ndim and not wanted.optional:
            shape = kept.pop(wanted.name).shape
            names = wanted.shape or (None,) * len(shape)
            sizes = (other_sizes.get(str(name), n) for name, n in zip(names, shape, strict=True))
            specs.append(f"{wanted.name}={'x'.join(map(str, sizes))}")
    if not specs:
        raise InputError("The model has no input that can be generated.")
    return {**kept, **generate(model, specs, _SEED, kept)[0]}
