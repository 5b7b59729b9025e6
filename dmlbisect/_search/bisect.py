"""The search among releases, as a pure function of the verdicts so far.

It starts afresh after every trial, so that resuming is the same search, fed from the log.

Faults come and go, so a good release on both sides says nothing of those between. The search
therefore bisects only when it is given both ends, and otherwise walks release by release, unless
the catalogue knows a boundary and that holds.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from .._env import history
from .._formats.verdict import Verdict
from .._util import Version
from .finding import Conclusion, Doubt, Finding, Stretch
from .probe import MOST_TRIALS, Probe, believed, disagrees, settled
from .question import Question
from .stretches import stretch_around

Trials = Mapping[Version, Sequence[Verdict]]
_FIRST_SHIPPED = history.SERIES[0].directml
_ERRORS = (Verdict.ERROR, Verdict.OTHER_ERROR)


class _Need(Exception):
    def __init__(self, release: Version) -> None:
        self.release = release


def solve(question: Question, probe: Probe[Version]) -> Finding[Version]:
    while isinstance(answer := step(question, trials := probe.trials()), Version):
        probe.expect(_most_left(question, trials))
        probe.attempt(answer, _likely_after(question, trials, answer))
    return answer


def _most_left(question: Question, trials: Trials) -> int:
    """Count the trials to come if all untried releases are good, or all have the fault."""
    seen = [verdict for each in trials.values() for verdict in each if verdict.is_failure]
    fault = question.fault or next(iter(seen), Verdict.WRONG)
    told, counts = {question.good: Verdict.GOOD, question.bad: fault}, []
    for guess in (fault, Verdict.GOOD):
        played = {release: [*each] for release, each in trials.items()}
        while isinstance(release := step(question, played), Version):
            each = played.setdefault(release, [])
            each.append(each[-1] if each else told.get(release, guess))
        counts.append(sum(map(len, played.values())) - sum(map(len, trials.values())))
    return max(counts)


def _likely_after(question: Question, trials: Trials, release: Version) -> list[Version]:
    """Return the releases that come next if `release` turns out good or has the fault."""
    seen = [verdict for each in trials.values() for verdict in each if verdict.is_failure]
    fault = question.fault or next(iter(seen), Verdict.WRONG)
    told = {question.good: [Verdict.GOOD], question.bad: [fault]}
    guesses = told.get(release, [fault, Verdict.GOOD]) if release not in trials else []
    steps = (step(question, {**trials, release: [verdict]}) for verdict in guesses)
    return list(dict.fromkeys(each if isinstance(each, Version) else release for each in steps))


def step(question: Question, trials: Trials) -> Version | Finding[Version]:
    """Return the release to try next, or else the finding."""
    try:
        return _Bisection(question, trials).finding()
    except _Need as need:
        return need.release


class _Bisection:
    """Reads as if all verdicts were known. Asking for one that isn't raises `_Need`."""

    def __init__(self, question: Question, trials: Trials) -> None:
        self.q = question
        self.trials = {r: trials[r] for r in question.releases if trials.get(r)}
        self.known = {r: v for r, each in self.trials.items() if (v := settled(each))}
        self.beyond_reach = self._beyond_reach()
        self.known |= dict.fromkeys(self.beyond_reach, Verdict.UNTESTABLE)

    def _beyond_reach(self) -> set[Version]:
        """Return the untried DLLs that are older than one which the runtime can't drive."""
        q = self.q
        erring = [r for r, verdict in self.known.items() if verdict is Verdict.ERROR]
        is_sought = q.fault is Verdict.ERROR or any(
            r == q.anchor or r not in q.mismatched for r in erring
        )
        signs = (Verdict.OTHER_ERROR,) if is_sought else _ERRORS
        raising = [r for r in q.mismatched if self.known.get(r) in signs]
        if q.everything or not (q.steps_back and raising):
            return set()
        return {r for r in q.releases if r < max(raising)} - {*self.trials, q.anchor, q.good}

    def finding(self) -> Finding[Version]:
        q = self.q
        if flaky := [release for release, each in self.trials.items() if disagrees(each)]:
            return self._flaky(flaky)
        for release in filter(None, (q.anchor, q.good)):
            self._verdict(release)
        for release in reversed(q.releases if q.everything else ()):
            self._verdict(release)
        top = self._a_bad_release()
        return self._without_fault() if top is None else self._around(top)

    def _verdict(self, release: Version) -> Verdict:
        if release not in self.known:
            raise _Need(release)
        return self.known[release]

    def _first(self, releases: Iterable[Version], verdict: Verdict) -> Version | None:
        return next((release for release in releases if self._verdict(release) is verdict), None)

    def _may_be_unsupported(self, release: Version) -> bool:
        return self.known.get(release) in _ERRORS and release in self.q.mismatched

    def _fails(self, release: Version) -> bool:
        """Tell whether the release's failure may be concluded from."""
        verdict = self._verdict(release)
        if self.q.fault:
            return verdict is self.q.fault
        return verdict.is_failure and (
            release == self.q.bad or not self._may_be_unsupported(release)
        )

    def _a_bad_release(self) -> Version | None:
        """Find one release of the stretch that the answer is about."""
        q = self.q
        if q.anchor and self._fails(q.anchor):
            return q.anchor
        if q.usual and not q.anchor and self._fails(q.usual):
            return q.usual
        newest_first = q.window[::-1]
        newest = next((r for r in newest_first if self._verdict(r) is not Verdict.UNTESTABLE), None)
        if newest and self._fails(newest):
            return newest
        if q.is_brief and {*self.known.values()} == {Verdict.GOOD}:
            return None
        return self._first(newest_first, q.fault or Verdict.WRONG)

    def _around(self, top: Version) -> Finding[Version]:
        q = self.q
        fault = self.known[top]
        if q.good and self.known[q.good] is fault:
            return self._found(Conclusion.INCONCLUSIVE, fault, doubt=Doubt.GOOD_IS_BAD)
        if q.good and top == q.bad:
            self._bisect(top)
        elif not self._starts_where_likely(top):
            self._first((r for r in reversed(q.window) if r < top), Verdict.GOOD)
        # With --bad there is no search for a fix, unless "never worked" would be said without it.
        if not q.bad or not (q.good or stretch_around(top, self.known).last_good):
            later = [release for release in q.releases if release > top]
            if self._first(later, Verdict.GOOD):
                self._first(reversed(later), Verdict.GOOD)  # This finds the one to recommend.
        stretch = stretch_around(top, self.known)
        found = self._found(Conclusion.INCONCLUSIVE, fault, stretch)
        if not self._confirmed(stretch):
            return replace(found, doubt=Doubt.UNCONFIRMED)
        if stretch.last_good:
            return replace(found, conclusion=Conclusion.REGRESSION)
        if stretch.fixed_in and not q.good:
            return replace(found, conclusion=Conclusion.FIXED)
        # Every runtime may be too new for the oldest DLLs, so those leave no doubt.
        hides = fault is not Verdict.ERROR and any(r >= _FIRST_SHIPPED for r in found.hidden)
        if hides or q.good:
            return replace(found, doubt=Doubt.NO_GOOD_SIDE)
        return replace(found, conclusion=Conclusion.NEVER_WORKED)

    def _starts_where_likely(self, top: Version) -> bool:
        """Try both sides of each boundary that the catalogue knows, and tell whether one holds."""
        for last_good in sorted(self.q.likely, reverse=True):
            before = [r for r in self.q.window if r <= last_good]
            after = [r for r in self.q.window if last_good < r <= top]
            is_open = before and after and all(self.known.get(r) is not Verdict.GOOD for r in after)
            if is_open and self._verdict(after[0]) is self.known[top]:
                return self._verdict(before[-1]) is Verdict.GOOD
        return False

    def _bisect(self, top: Version) -> None:
        stretch = stretch_around(top, self.known)
        low, high = stretch.last_good, stretch.first_bad
        if untried := [r for r in self.q.window if (low or r) <= r < high and r not in self.known]:
            raise _Need(untried[len(untried) // 2])

    def _confirmed(self, stretch: Stretch[Version]) -> bool:
        """Tell whether both sides of each boundary give their verdict twice."""
        sides = [stretch.first_bad, stretch.last_good]
        sides += [stretch.last_bad, stretch.fixed_in] if stretch.fixed_in else []
        for release in filter(None, sides):
            if len(believed(self.trials[release])) < 2:
                if len(self.trials[release]) >= MOST_TRIALS:
                    return False
                raise _Need(release)
        return True

    def _without_fault(self) -> Finding[Version]:
        anchor = self.q.anchor
        if anchor and self.known[anchor] is not Verdict.GOOD:
            return self._found(Conclusion.INCONCLUSIVE, doubt=Doubt.ANCHOR_UNTESTED)
        if not self._first(reversed(self.q.window), Verdict.GOOD):
            return self._found(Conclusion.INCONCLUSIVE, doubt=Doubt.NOTHING_TESTABLE)
        return self._found(Conclusion.NO_FAULT)

    def _flaky(self, releases: list[Version]) -> Finding[Version]:
        for release in releases:
            if len(self.trials[release]) < MOST_TRIALS:
                raise _Need(release)
        fault = next(v for v in believed(self.trials[releases[0]]) if v.is_failure)
        steady = {release: v for release, v in self.known.items() if release not in releases}
        return Finding(Conclusion.FLAKY, fault, tuple(releases), steady)

    def _found(
        self,
        conclusion: Conclusion,
        fault: Verdict | None = None,
        stretch: Stretch[Version] | None = None,
        doubt: Doubt | None = None,
    ) -> Finding[Version]:
        errors_count = Verdict.ERROR in (fault, self.q.fault)
        stretches = {
            stretch_around(release, self.known): None
            for release, verdict in self.known.items()
            if verdict.is_failure and (errors_count or not self._may_be_unsupported(release))
        }
        hidden = tuple(self._hidden(stretch))
        if errors_count:
            # Where a DLL that fits the runtime has the error, an old DLL's may be another.
            fitting = stretch and stretch.last_bad not in self.q.mismatched
            hidden = tuple(r for r in hidden if fitting and r < history.FIRST_WITH_CONSTANTS)
        return Finding(conclusion, fault, (), self.known, stretch, tuple(stretches), doubt, hidden)

    def _hidden(self, stretch: Stretch[Version] | None) -> Iterable[Version]:
        """Return the releases that the runtime may be too new for, and that may move a boundary."""
        too_old = {r for r in self.q.too_old if self.known.get(r) is Verdict.UNTESTABLE}
        too_old |= self.beyond_reach
        raising = [r for r in self.q.window if r in too_old or self._may_be_unsupported(r)]
        if stretch is None:
            return raising
        near = [r for r in raising if (stretch.last_good or r) <= r <= (stretch.fixed_in or r)]
        if stretch.fault is Verdict.ERROR:
            return near
        return [r for r in near if not stretch.first_bad < r < stretch.last_bad]


def is_worth_trying(question: Question, trials: Trials, release: Version) -> bool:
    """Tell whether the search may yet ask for this release."""
    if release in _Bisection(question, trials).beyond_reach:
        return False
    found = step(question, trials)
    return isinstance(found, Version) or found.conclusion is not Conclusion.NO_FAULT
