"""Searches for several models at once, and finds the release that is good for all of them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from .._env.runtime import limits_of
from .._formats.verdict import Verdict
from .._trial.setup import Setup
from .._util import Version, listed
from .answer import Answer
from .axes import DEFAULT_AXIS
from .axes.directml import may_need, releases_in_order
from .probe import believed
from .search import Search
from .testbed import Testbed


def may_share(beds: Sequence[Testbed]) -> list[bool]:
    """Tell of each model whether it can share workers with others, with no change of a verdict.

    Some faults leave an output unwritten, so a model must not follow one with the same outputs.
    """
    seen, found = set[str](), []
    for bed in beds if beds[1:] else ():
        outputs = {output.expected.tensor for output in bed.model_case.reference.outputs()}
        session, is_slow = bed.options.session, bed.options.fault is Verdict.SLOW
        is_plain = not (is_slow or session.has_repeats or session.released)
        found.append(seen.isdisjoint(outputs) and is_plain)
        seen |= outputs if found[-1] else set()
    return found or [False] * len(beds)


def try_each_release(
    searches: Sequence[Search], guarded: Callable[[Search, Callable[[], object]], bool]
) -> None:
    """Try all models on one DLL after another, so that only one worker has to live.

    `guarded` takes a step for a search, and tells whether that search can go on.
    """
    left = [search for search in searches if search.shares and search.axis.name == DEFAULT_AXIS]
    releases = releases_in_order(left[0]) if left else []
    for number, release in enumerate(releases, 1):
        verdicts, progress = Counter[str](), searches[0].space.progress
        progress.expect((len(releases) - number + 1) * len(left))
        for search in [each for each in left if may_need(each, release)]:
            setup, *later = (replace(search.home, directml=str(r)) for r in releases[number - 1 :])
            if guarded(search, partial(replace(search, prefix=None).attempt, setup, later[:1])):
                verdicts[search.judgements()[-1].verdict.value] += 1
                progress.tried("", replayed=search.outcomes[-1].replayed)
            else:
                left = [other for other in left if other is not search]
        for search in left:
            search.runner.retire(replace(search.home, directml=str(release)).process)
        counts = listed(f"{count} {verdict}" for verdict, count in verdicts.items())
        outlook = progress.outlook and f" ({progress.outlook})"
        if counts:
            progress.say_in_passing(f"DirectML {release}: {counts}{outlook}")


def good_for_all(answers: Sequence[Answer]) -> Setup | None:
    """Return the setup with the newest DLL that is good for all, trying what is not yet known.

    The user's runtime is the newest, and goes before those that a search stepped back to.
    """
    searches = [answer.search for answer in answers]
    if not searches or any(s.axis.name != DEFAULT_AXIS or s.is_partial for s in searches):
        return None
    shown = [setup for search in searches for setup, good in _known(search).items() if good]
    candidates = {(setup.runtime, Version.parse(str(setup.directml))) for setup in shown}
    for runtime, release in sorted(candidates, reverse=True):
        if any(limits_of(search.model_case.model, runtime) for search in searches):
            continue
        pairs = [
            (search, replace(search.home, onnxruntime=str(runtime), directml=str(release)))
            for search in searches
        ]
        if all(_known(search).get(setup, True) for search, setup in pairs) and all(
            search.settle(setup) is Verdict.GOOD for search, setup in pairs
        ):
            return pairs[0][1]
    return None


def _known(search: Search) -> dict[Setup, bool]:
    """Tell of each setup that was tried whether all its trials are good."""
    return {s: {*believed(each)} == {Verdict.GOOD} for s, each in search.verdicts().items()}
