"""Reads or generates a model's inputs, and the others to try if those will not do."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .._application.steps import ModelState, as_steps
from .._faults.foresee import refusing_corrupt
from .._faults.reach import Reaching, nearby_shapes
from .._judge.reference import DoesNotFinish
from .._model.inputs.generate import generate
from .._model.inputs.read import Inputs, read_inputs
from .._model.inputs.resize import free_sizes
from .._model.inputs.sizes import RUNGS
from .._model.inputs.values import VALUE_KINDS, of_kind, with_padding
from .._model.model import Model
from .._trial.case import TestCase
from .._util import InputError, Progress
from .._util.text import Given
from .members import Member
from .options import RunOptions

_MOST_ELEMENTS = 1 << 22  # Sizes that make an input larger than this are not tried.


def inputs_of(member: Member, model: Model, progress: Progress) -> Inputs:
    options, is_alone = member.options, not (member.name or member.is_from_list)
    npz = next((Path(file).name for file in options.inputs if isinstance(file, Given)), None)
    session = options.session
    needs_state = is_alone and (session.steps or session.shares_buffers)
    if needs_state and not ModelState.of(model, session).pairs:
        raise InputError(
            f"No state of {model.path.name} is known by its names, so --steps and --buffers have "
            "nothing to act on.\nName each pair with --carry OUTPUT=INPUT."
        )
    try:
        inputs = _at_rung(model, options, 0)
    except InputError as error:
        if not npz:
            raise
        raise InputError(
            f"{npz} lies beside the model, and can't be its inputs: {str(error).splitlines()[0]}\n"
            "Correct it, or give other --inputs, or give --seed 0 for generated ones."
        ) from None
    if npz:
        progress.say(f"{member.prefix}The inputs are those of {npz}.")
    return inputs


def sizes_to_try(
    model: Model, options: RunOptions, first: Inputs, reach: Reaching
) -> Iterator[Inputs]:
    """Yield generated inputs that reach the known faults, then `first`, then other guesses."""
    if not first.generated:
        yield first
        return
    with suppress(InputError), refusing_corrupt(model.path):
        if (aimed := _aimed(model, options, first, reach)).digest != first.digest:
            yield aimed
    yield first
    seen = [first.shapes]
    for rung in range(1, RUNGS):
        with suppress(InputError):
            inputs = _at_rung(model, options, rung)
            largest = max(array.size for array in inputs.sets[0].values())
            if inputs.shapes not in seen and largest <= _MOST_ELEMENTS:
                seen.append(inputs.shapes)
                yield inputs


def telling(
    model: Model,
    options: RunOptions,
    inputs: Inputs,
    case: TestCase,
    case_of: Callable[[Inputs], TestCase],
) -> tuple[Inputs, TestCase]:
    """Return these inputs and their case, or else others on which no output is blank."""
    for others in _with_other_values(model, options, inputs) if case.reference.record.blank else ():
        with suppress(InputError, DoesNotFinish):
            if not (other := case_of(others)).reference.record.blank:
                return others, other
    return inputs, case


def _with_other_values(model: Model, options: RunOptions, blank: Inputs) -> Iterator[Inputs]:
    """Yield inputs that may show more than the `blank` ones. Given ones stay, as the first sets."""
    if blank.carry and blank.given:
        return
    drawn = blank
    if blank.given:
        try:
            drawn = _generated_like(model, options, blank)
        except InputError:
            return
    kinds = [kind for kind in VALUE_KINDS if blank.given or kind is not VALUE_KINDS[0]]
    for kind in kinds:
        sets = [of_kind(arrays, kind) for arrays in drawn.sets]
        if not blank.given and all(each[n] is drawn.sets[0][n] for each in sets[:1] for n in each):
            return
        if blank.given:
            note = (
                "An output is NaN, empty or constant on the given inputs, so a generated set with "
                f"{kind.words} was added as inputs {len(blank.sets) + 1}."
            )
            yield replace(blank, sets=[*blank.sets, *sets], notes=[*blank.notes, note])
        else:
            note = (
                f"They have {kind.words}, since normal ones left an output NaN, empty or constant."
            )
            yield replace(blank, sets=sets, notes=[*blank.notes, note])


def _generated_like(model: Model, options: RunOptions, given: Inputs) -> Inputs:
    """Generate one set in the sizes of the given inputs, but for those that are empty."""
    fed = {wanted.name for wanted in model.inputs if not wanted.optional}
    shapes = {name: shape for name, shape in given.shapes.items() if name in fed and all(shape)}
    fixed = dict(options.session.free_dims)
    arrays, _ = generate(model, _as_flags(shapes), 0, {}, fixed)
    return Inputs([{**given.sets[0], **arrays}], [])


def _aimed(model: Model, options: RunOptions, first: Inputs, reach: Reaching) -> Inputs:
    """Return generated inputs that meet the conditions of the model's known faults."""
    if ModelState.of(model, options.session).pairs:
        return _at_rung(model, options, 0, reach.keys)
    held = {*first.given, *dict(options.session.free_dims)}
    held |= {spec.rpartition("=")[0] for spec in options.shapes}
    held |= free_sizes(model, {name: first.sets[0][name] for name in first.given}).keys()
    best = reach.best_of(nearby_shapes(model, first.shapes, held))
    changed = {name: shape for name, shape in best.items() if shape != first.shapes[name]}
    inputs = _at_rung(model, replace(options, shapes=(*options.shapes, *_as_flags(changed))), 0)
    if not reach.needs_padding:
        return inputs
    return replace(inputs, sets=[with_padding(each, inputs.given) for each in inputs.sets])


def _as_flags(shapes: Mapping[str, Sequence[int]]) -> list[str]:
    return [f"{name}={'x'.join(map(str, shape))}" for name, shape in shapes.items() if shape]


def guessed_sizes(model: Model, inputs: Inputs) -> list[str]:
    """Return the generated inputs that have a free size, as --shape would give them."""
    free = {each.name for each in model.inputs if str in map(type, each.shape or ())}
    shapes = inputs.shapes if inputs.generated and not inputs.carry else {}
    return _as_flags({name: shapes[name] for name in shapes if name in free - inputs.given})


def _at_rung(model: Model, options: RunOptions, rung: int, keys: int = 0) -> Inputs:
    session, fixed = options.session, dict(options.session.free_dims)
    inputs = read_inputs(model, options.inputs, options.shapes, options.seed, fixed, rung)
    inputs = as_steps(model, inputs, session, has_sizes=bool(options.shapes or fixed), keys=keys)
    session.require_fit(model, inputs.sets)
    return inputs
