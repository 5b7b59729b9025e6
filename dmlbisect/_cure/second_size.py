"""Tries a cure at a second size, in a session that has run the user's own inputs."""

from collections.abc import Callable
from dataclasses import replace

from .._judge.make_case import make_case
from .._judge.reference import keep_inputs
from .._model.inputs.resize import free_sizes
from .._util import DmlBisectError
from .draft import Attempt, ModelToCure
from .known import observations_for
from .loop import RewriteLoop
from .proof import proved, rewriting

# It goes on from a failed attempt, and returns the best that it finds.
Onward = Callable[[RewriteLoop, Attempt], Attempt]


def at_second_size(
    loop: RewriteLoop, cure: Attempt, onward: Onward, note: Callable[[str], object]
) -> Attempt:
    """Return the cure, with more if it needs more there, or else the trial that failed there."""
    to_cure, other = loop.to_cure, cure.draft.equality.second_size
    if not (other and (second := _at_other_size(to_cure, cure))):
        return cure
    words = other[0]
    to_cure.space.progress.say(f"Trying the cure at a second size, {words}.")
    there = second.attempt(cure.draft, cure.setup)
    if there.judgement.verdict.is_failure:
        to_cure.space.progress.say(f"At {words}: {there.verdict_words}")
        later = _cured_there(loop, second, there, onward)
        again = later.is_good and to_cure.attempt(later.draft, later.setup, timed=loop.timed)
        if not (again and again.is_good):
            reason = f"at {words}, {there.judgement.reason}"
            failed = replace(there, judgement=replace(there.judgement, reason=reason))
            return replace(failed, other_size=words, culprits=later.culprits, needs=later.needs)
        cure, there = again, later
    if there.is_good:
        return replace(cure, also_good_at=words)
    note(f"At a second size, {words}, the cure could not be judged: {there.judgement.reason}.")
    return cure


def fails_as_it_is(to_cure: ModelToCure, failed: Attempt) -> bool:
    """Tell whether the original also fails at the second size, where a changed model `failed`."""
    second = _at_other_size(to_cure, failed)
    tried = second and second.attempt(to_cure.unchanged, failed.setup)
    return bool(tried and tried.judgement.verdict.is_failure)


def _cured_there(loop: RewriteLoop, second: ModelToCure, bad: Attempt, onward: Onward) -> Attempt:
    """Rewrite the known faults that this size shows, and then search on."""
    observed = observations_for(second, loop.faults, bad.draft)
    more = rewriting(bad.draft, [fault.rule for fault in loop.faults], observed)
    if more is not bad.draft and (tried := second.attempt(more, bad.setup)).is_better_than(bad):
        draft = proved(second, more)
        bad = bad if draft.equality.difference else replace(tried, draft=draft)
    there = replace(loop, to_cure=second)
    found = onward(there, bad)
    loop.ran_out_of_time |= there.ran_out_of_time
    return found


def _at_other_size(to_cure: ModelToCure, cure: Attempt) -> ModelToCure | None:
    """Return the model with trials that run the user's first inputs, and judge the other ones."""
    runner, case = to_cure.runner, to_cure.case
    assert cure.draft.equality.second_size
    arrays, fixed = cure.draft.equality.second_size[1], dict(cure.setup.own.free_dims)
    if any(fixed.get(name, size) != size for name, size in free_sizes(case.model, arrays).items()):
        return None
    inputs, tolerance = keep_inputs(case.folder, [arrays]), case.reference.tolerance
    try:
        other = make_case(runner, case.folder, case.model, inputs, case.source, tolerance)
    except DmlBisectError:
        return None
    return replace(to_cure, case=replace(other, time_limit=case.time_limit, warm_up=case.feeds[:1]))
