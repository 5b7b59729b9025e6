"""Tries a cure at a second size, in a session that has run the user's own inputs."""

from collections.abc import Callable
from dataclasses import replace

from .._model.inputs.resize import free_sizes
from .._trial.compute import keep_inputs
from .._trial.make_case import make_case
from .._util import DmlBisectError
from .draft import Attempt, ModelToCure
from .known import applying, observations_for
from .loop import RewriteLoop


def at_second_size(loop: RewriteLoop, cure: Attempt, note: Callable[[str], object]) -> Attempt:
    """Return the cure, with more rewrites if it needs them there.

    If it fails there and the original does not, it is no cure, and that trial is returned.
    """
    to_cure, setup, other = loop.to_cure, cure.setup, cure.draft.equality.second_size
    if not (other and (second := _at_other_size(to_cure, cure))):
        return cure
    words, say = other[0], to_cure.space.progress.say
    say(f"Trying the cure at a second size, {words}.")
    there = second.attempt(cure.draft, setup)
    if there.judgement.verdict.is_failure:
        rules = [fault.rule for fault in loop.faults]
        more = applying(
            second, cure.draft, rules, observations_for(second, loop.faults, cure.draft)
        )
        is_new = more is not cure.draft and not more.equality.difference
        later = replace(loop, to_cure=second).cure(second.attempt(more, setup) if is_new else there)
        if (
            later.is_good
            and (again := to_cure.attempt(later.draft, setup, timed=loop.timed)).is_good
        ):
            cure, there = again, later
    if there.is_good:
        return replace(cure, also_good_at=words)
    reason = there.judgement.reason
    if not there.judgement.verdict.is_failure:
        note(f"At a second size, {words}, the cure could not be judged: {reason}.")
    elif second.attempt(to_cure.unchanged, setup).is_good:
        reason = f"at {words}, where the original is good, {reason}"
        return replace(there, judgement=replace(there.judgement, reason=reason), other_size=words)
    else:
        note(f"At {words} neither the original nor the cure is good: {reason}.")
    return cure


def _at_other_size(to_cure: ModelToCure, cure: Attempt) -> ModelToCure | None:
    """Return the model with trials that run the user's first inputs, and judge the other ones."""
    space, runner, case = to_cure.space, to_cure.runner, to_cure.case
    assert cure.draft.equality.second_size
    arrays, fixed = cure.draft.equality.second_size[1], dict(cure.setup.own.free_dims)
    if any(fixed.get(name, size) != size for name, size in free_sizes(case.model, arrays).items()):
        return None
    inputs, tolerance = keep_inputs(case.folder, [arrays]), case.reference.tolerance
    try:
        other = make_case(space, runner, case.folder, case.model, inputs, to_cure.source, tolerance)
    except DmlBisectError:
        return None
    return replace(
        to_cure, case=replace(other, time_limit=case.time_limit, warm_up=case.feeds[:1]), others=()
    )
