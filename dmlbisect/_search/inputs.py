"""Reads or generates a model's inputs, at one size after another."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .._application.steps import ModelState, as_steps
from .._model.inputs.read import Inputs, read_inputs
from .._model.inputs.sizes import RUNGS
from .._model.model import Model
from .._util import InputError, Progress
from .._util.text import Given
from .members import Member
from .options import RunOptions

_MOST_ELEMENTS = 1 << 22  # Sizes that make an input larger than this are not tried.


def inputs_of(member: Member, model: Model, progress: Progress) -> Inputs:
    """Read the inputs. One file's NAME.npz may be for something else, and is left if it fails."""
    options, is_alone = member.options, not (member.name or member.is_from_list)
    npz = next((Path(file).name for file in options.inputs if isinstance(file, Given)), None)
    session = options.session
    if (
        is_alone
        and (session.steps or session.shares_buffers)
        and not ModelState.of(model, session).pairs
    ):
        raise InputError(
            f"No state of {model.path.name} is known by its names, so --steps and --buffers have "
            "nothing to act on.\nName each pair with --carry OUTPUT=INPUT."
        )
    try:
        inputs = _at_rung(model, options, 0)
    except InputError as error:
        if not (npz and is_alone):
            raise
        member.options = replace(options, inputs=())
        inputs, why = inputs_of(member, model, progress), str(error).splitlines()[0]
        note = f"{npz} lies beside the model, and is not used: {why}"
        return replace(inputs, notes=[*inputs.notes, note])
    if npz:
        progress.say(f"{member.prefix}The inputs are those of {npz}.")
    return inputs


def at_other_sizes(model: Model, options: RunOptions, first: Inputs) -> Iterator[Inputs]:
    """Yield the inputs with other guesses at their free sizes, if `first` rests on any."""
    seen = [first.shapes]
    for rung in range(1, RUNGS) if first.generated else ():
        with suppress(InputError):
            inputs = _at_rung(model, options, rung)
            largest = max(array.size for array in inputs.sets[0].values())
            if inputs.shapes not in seen and largest <= _MOST_ELEMENTS:
                seen.append(inputs.shapes)
                yield inputs


def _at_rung(model: Model, options: RunOptions, rung: int) -> Inputs:
    session, fixed = options.session, dict(options.session.free_dims)
    inputs = read_inputs(model, options.inputs, options.shapes, options.seed, fixed, rung)
    inputs = as_steps(model, inputs, session, has_sizes=bool(options.shapes or fixed))
    session.require_fit(model, inputs.sets)
    return inputs
