"""Searches the DLLs, and steps back to an older onnxruntime where a new one can't drive them."""

from collections.abc import Callable
from dataclasses import replace

from .._env import history
from .._formats.verdict import Verdict
from .._util import Version
from .bisect import solve
from .finding import Conclusion, Doubt, Finding
from .probe import Probe
from .question import Question

_NO_BOUNDARY = (Conclusion.NEVER_WORKED, Conclusion.INCONCLUSIVE)


class NoOlderRuntime(Exception):
    """No runtime that fits an old DLL can run the model. The message says why."""


def solve_with_step_back(
    question: Question,
    runtime: Version,
    probe_under: Callable[[Version], Probe[Version]],
    runtime_for: Callable[[Version], Version] | None,
) -> Finding[Version]:
    """Search under `runtime`, and then under the older ones that `runtime_for` fits to a DLL."""
    found = first = solve(question, probe_under(runtime))
    # If the user's own DLL raises, that is their fault, and another runtime says nothing of it.
    if runtime_for and (first.stretch or first.doubt is not Doubt.ANCHOR_UNTESTED):
        found = _step_back(question, first, runtime, probe_under, runtime_for)
    if found.older_runtime and found.good:
        probe_under(runtime).verdict(max(found.good))  # Can the user keep their runtime with it?
    return replace(found, original=first)


def _step_back(
    question: Question,
    present: Finding[Version],
    tried: Version,
    probe_under: Callable[[Version], Probe[Version]],
    runtime_for: Callable[[Version], Version],
) -> Finding[Version]:
    hidden = present.hidden
    while hidden and history.series_for(max(hidden))[0].minor < history.series_of(tried).minor:
        try:
            tried = older = runtime_for(max(hidden))
        except NoOlderRuntime as lack:
            return replace(present, obstacle=str(lack))
        asked, probe = question.under(history.series_of(older).directml), probe_under(older)
        if stretch := present.stretch:
            anchor = question.anchor
            inside = anchor and present.verdicts.get(anchor) is stretch.fault
            # The oldest DLL that raises may do so for another reason than the user's.
            end = stretch.last_bad if stretch.fault is Verdict.ERROR else stretch.first_bad
            bad = anchor if anchor and inside else end
            if (there := probe.verdict(bad)) is not stretch.fault:
                why = f"onnxruntime {older} does not show the fault on DirectML {bad}"
                why += ", which is good with it" if there is Verdict.GOOD else ""
                return replace(present, obstacle=why)
            found = solve(replace(asked, start=bad, fault=stretch.fault), probe)
            unanswered = present.conclusion is Conclusion.INCONCLUSIVE
            is_better = unanswered or found.conclusion not in _NO_BOUNDARY
            if not is_better and stretch.fault is Verdict.ERROR:
                return replace(present, obstacle=f"none is good with onnxruntime {older} either")
        else:
            # The newer runtime has cleared the rest, so they matter only if one of these fails.
            found = solve(replace(asked, releases=hidden, good=None, bad=None), probe)
            if _tells_more(found, present):
                found = solve(asked, probe)
            is_better = _tells_more(found, present)
        present = replace(found, older_runtime=older) if is_better else present
        hidden = found.hidden
    return present


def _tells_more(older: Finding[Version], newer: Finding[Version]) -> bool:
    """Compare with a newer runtime that found no fault. The older one's own faults don't count."""
    if stretch := older.stretch:
        return stretch.fault is not Verdict.ERROR and stretch.last_bad not in newer.good
    return older.conclusion is Conclusion.NO_FAULT and newer.doubt is Doubt.NOTHING_TESTABLE
