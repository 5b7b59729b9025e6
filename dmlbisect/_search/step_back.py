"""Drives the search, and steps back to an older onnxruntime where a new one can't drive a DLL."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from .._env import history
from .._judge.verdict import Verdict
from .._util.version import Version
from .bisect import Trials, likely_after, solve
from .question import Conclusion, Doubt, Finding, Question
from .sweep import Tryer

_NO_BOUNDARY = (Conclusion.NEVER_WORKED, Conclusion.INCONCLUSIVE)


class NoOlderRuntime(Exception):
    """The message says why."""


class Lab(Protocol):
    def attempt(self, runtime: Version, release: Version, then: Sequence[Version] = ()) -> None:
        """Adds one trial. `then` holds the releases that may be needed after it."""

    def verdicts(self, runtime: Version) -> Trials: ...

    def runtime_for(self, release: Version) -> Version:
        """Return the newest runtime that fits `release`, ready to run the model."""


@dataclass(frozen=True)
class Outcome:
    finding: Finding
    runtime: Version  # of `finding`
    first: Finding  # under the user's own runtime
    still_hidden: str = ""  # why no older runtime helped, if one was wanted


def search(lab: Lab, question: Question, runtime: Version, *, may_step_back: bool) -> Outcome:
    first = _solve(lab, question, runtime)
    outcome = Outcome(first, runtime, first)
    # If the user's own DLL raises, that is their trouble, and another runtime says nothing of it.
    if may_step_back and (first.headline or first.doubt is not Doubt.ANCHOR_UNTESTED):
        outcome = _step_back(lab, question, outcome)
    if outcome.runtime != runtime and (recommended := outcome.finding.recommended):
        _verdict_of(lab, runtime, recommended)  # can they keep their runtime with it?
    return outcome


def _verdict_of(lab: Lab, runtime: Version, release: Version) -> Verdict:
    return Tryer(partial(lab.verdicts, runtime), partial(lab.attempt, runtime)).verdict(release)


def _solve(lab: Lab, question: Question, runtime: Version) -> Finding:
    def attempt(release: Version) -> None:
        lab.attempt(runtime, release, likely_after(question, lab.verdicts(runtime), release))

    return solve(question, partial(lab.verdicts, runtime), attempt)


def _step_back(lab: Lab, question: Question, outcome: Outcome) -> Outcome:
    hidden, tried = outcome.finding.hidden, outcome.runtime
    while hidden and history.series_for(max(hidden))[0].minor < history.series_of(tried).minor:
        try:
            tried = older = lab.runtime_for(max(hidden))
        except NoOlderRuntime as lack:
            return replace(outcome, still_hidden=str(lack))
        asked, present = question.under(history.series_of(older).directml), outcome.finding
        if stretch := present.headline:
            anchor = question.anchor
            inside = anchor and present.verdicts.get(anchor) is stretch.fault
            # The oldest DLL that raises may do so for another reason than the user's.
            end = stretch.last_bad if stretch.fault is Verdict.ERROR else stretch.first_bad
            bad = anchor if anchor and inside else end
            if (there := _verdict_of(lab, older, bad)) is not stretch.fault:
                why = f"onnxruntime {older} does not show the fault on DirectML {bad}"
                why += ", which is good with it" * (there is Verdict.GOOD)
                return replace(outcome, still_hidden=why)
            found = _solve(lab, replace(asked, start=bad, fault=stretch.fault), older)
            if (
                found.conclusion not in _NO_BOUNDARY
                or present.conclusion is Conclusion.INCONCLUSIVE
            ):
                outcome = replace(outcome, finding=found, runtime=older)
            elif stretch.fault is Verdict.ERROR:
                return replace(
                    outcome, still_hidden=f"none is good with onnxruntime {older} either"
                )
        else:
            # The newer runtime has cleared the rest, so they matter only if one of these fails.
            found = _solve(lab, replace(asked, releases=hidden, good=None, bad=None), older)
            if _tells_more(found, present):
                found = _solve(lab, asked, older)
            if _tells_more(found, present):
                outcome = replace(outcome, finding=found, runtime=older)
        hidden = found.hidden
    return outcome


def _tells_more(older: Finding, newer: Finding) -> bool:
    """For a newer runtime that found no fault. A fault of the older runtime itself is no news."""
    if stretch := older.headline:
        cleared = newer.verdicts.get(stretch.last_bad) is Verdict.GOOD
        return stretch.fault is not Verdict.ERROR and not cleared
    return older.conclusion is Conclusion.NO_FAULT and newer.doubt is Doubt.NOTHING_TESTABLE
