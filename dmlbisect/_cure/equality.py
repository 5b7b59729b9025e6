"""Proves a changed model equal to the original on the CPU, as a whole."""

import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from onnx import ModelProto

from .._application.steps import ModelState
from .._formats.verdict import Verdict
from .._judge.conversion import judge_on_cpu
from .._judge.cpu import for_reference
from .._model.inputs.arrays import Arrays
from .._model.inputs.generate import generate
from .._model.inputs.resize import resized
from .._model.model import Model
from .._trial.feeds import save_feed
from .._trial.pool import JobResult
from .._util import InputError, counted
from .draft import Equality, ModelToCure
from .sameness import LEAST_SECONDS, relative_gap, within_noise

_GIVEN = "the given inputs"
_MOST_DIMENSIONS = 6
_SEED = 14  # Any seed does that users are unlikely to give as --seed.
_STEPS = ((21, 1, 0), (0, 5, 2), (3, 4, 1), (0, 1, 3))  # earlier tokens, new ones, and spare rows
_MOST_JUDGED = 2
_SLOWER = 10  # how many times longer than the reference a variation may take


@dataclass(frozen=True, eq=False)
class _Variation:
    words: str
    arrays: Arrays
    empty: str = ""  # the dimension that is 0 in it, if it was made so
    is_resized: bool = False


def prove_equal(to_cure: ModelToCure, changed: ModelProto) -> Equality:
    """Compare on the user's inputs, on generated ones, and at other sizes of the free dimensions.

    Inputs that the original refuses do not count. A difference at size 0 becomes a condition.
    """
    case = to_cure.case
    with to_cure.space.progress.working("Comparing the changed model on the CPU"):
        file = to_cure.variants.file_of(for_reference(changed), "changed")
        own = judge_on_cpu(to_cure.runner, case, file)
        if own.verdict is Verdict.ERROR:
            return Equality(f"on the CPU {own.reason}")
        if own.verdict is not Verdict.GOOD:
            return Equality(f"on the CPU it is not equal to the original with {_GIVEN}")
        variations = _variations(to_cure)
        filled = [each for each in variations if not each.empty]
        found = None
        if len(filled) < len(variations):  # The CPU itself may crash or hang on an empty input.
            short = LEAST_SECONDS + _SLOWER * case.reference.record.seconds * len(variations)
            found = _on_others(to_cure, changed, file, variations, short)
        found = found or _on_others(
            to_cure, changed, file, filled, case.timeout * max(len(filled), 1)
        )
    found = found or Equality()
    return replace(found, inputs=(_GIVEN, *found.inputs))


def _variations(to_cure: ModelToCure) -> list[_Variation]:
    case, state = to_cure.case, ModelState.of(to_cure.case.model, to_cure.session)
    tensors = case.reference.record.inputs[-1 if state.axes else 0]
    arrays = {name: case.folder.array(tensor) for name, tensor in tensors.items()}
    if state.axes:
        return [*_other_steps(state, arrays, to_cure.session.shares_buffers)]
    return [*_others(case.model, arrays)]


def _on_others(
    to_cure: ModelToCure,
    changed: ModelProto,
    file: Path,
    variations: Sequence[_Variation],
    seconds: float,
) -> Equality | None:
    """Run both models on the variations, and return None if the CPU does not finish."""
    case, variants = to_cure.case, to_cure.variants
    original = variants.file_of(for_reference(variants.original), "reference")
    with tempfile.TemporaryDirectory(dir=to_cure.space.scratch) as scratch:
        feeds = [save_feed(each.arrays, Path(scratch), str(n)) for n, each in enumerate(variations)]
        with to_cure.runner.run_reference(
            case.source,
            [(original, feeds), (file, feeds)],
            case.model.arithmetic,
            case.reference.record.optimisation,
            seconds,
            lenient=True,
        ) as result:
            is_done = result.ending.report.stage == "done"
            return _compared(to_cure, changed, variations, result) if is_done else None


def _compared(
    to_cure: ModelToCure, changed: ModelProto, variations: Sequence[_Variation], result: JobResult
) -> Equality:
    """Compare both models' outputs. Only the largest gaps are held against the costly noise."""
    runs = zip(variations, *result.ending.report.outputs, strict=True)
    taken = {variation: (old, new) for variation, old, new in runs if old}
    gaps = {variation: _gap(result, *both) for variation, both in taken.items()}
    small = (variation for variation, gap in gaps.items() if 0 < gap < math.inf)
    judged = sorted(small, key=gaps.__getitem__)[-_MOST_JUDGED:]
    models = to_cure.variants.original, changed
    equal, conditions = list[str](), list[str]()
    for variation, gap in gaps.items():
        if not gap:
            equal.append(variation.words)
        elif variation.empty:
            conditions.append(f"{variation.empty} is not 0")
        elif math.isinf(gap) or variation in judged:
            old, new = ({n: result.array(f) for n, f in run.items()} for run in taken[variation])
            verdict = within_noise(to_cure, models, variation.arrays, old, new)
            if verdict.is_failure:
                return Equality(
                    f"on the CPU it is not equal to the original with {variation.words}"
                )
            equal += [variation.words] if verdict is Verdict.GOOD else []
    second = next(((each.words, each.arrays) for each in taken if each.is_resized), None)
    return Equality("", (*dict.fromkeys(equal),), (*conditions,), second_size=second)


def _gap(result: JobResult, old: Mapping[str, str], new: Mapping[str, str]) -> float:
    """Return the largest relative difference of the outputs, or 0 if all are close."""
    if old.keys() != new.keys():
        return math.inf
    return max(relative_gap(result.array(old[name]), result.array(new[name])) for name in old)


def _other_steps(state: ModelState, like: Arrays, shared: bool) -> Iterator[_Variation]:
    """Yield steps of other lengths. The CPU may not check that their sizes fit together."""
    for earlier, new, spare in _STEPS:
        room = earlier + (new + spare if shared else 0)
        with suppress(InputError):
            arrays = state.step(like, earlier, new, room, _SEED)
            words = f"{counted(state.tokens_in(arrays), 'token')} after {earlier}"
            yield _Variation(words, arrays, is_resized=True)


def _others(model: Model, arrays: Arrays) -> Iterator[_Variation]:
    """Yield inputs with other values and sizes. Most are small, since each takes two runs."""
    sizes = {
        name: size
        for wanted in model.inputs
        if wanted.name in arrays
        for name, size in zip(wanted.shape or (), arrays[wanted.name].shape, strict=False)
        if isinstance(name, str)
    }
    with suppress(InputError):
        yield _Variation("generated inputs", _generated(model, arrays, {}))
    names = sorted(sizes, key=sizes.__getitem__, reverse=True)[:_MOST_DIMENSIONS]
    # Half of the largest goes first, since that is the second size on which a cure is tried.
    changes = [(name, n) for name in names[:1] for n in (sizes[name] // 2 or 3, sizes[name] + 1)]
    for name, other in dict.fromkeys([*changes, *((name, 0) for name in names)]):
        if other != sizes[name]:
            with suppress(InputError):
                some = resized(model, arrays, name, other) if sizes[name] else None
                some = some or _generated(model, arrays, {name: other})
                empty = "" if other else _label(name)
                yield _Variation(_words({name: other}), some, empty, is_resized=other > 0)
    if len(sizes) > 1:
        # Each gets a size of its own, and the smallest, which is most often a batch, one more.
        all_changed = {name: max(sizes[name] // 2 + n, 2) for n, name in enumerate(names[:-1])}
        all_changed[names[-1]] = sizes[names[-1]] + 1
        with suppress(InputError):
            some = _generated(model, arrays, all_changed)
            yield _Variation(_words(all_changed), some, is_resized=True)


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
