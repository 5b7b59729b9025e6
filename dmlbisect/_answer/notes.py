"""What the reader should know beside the headline."""

from collections.abc import Iterator, Sequence

from .._core import history
from .._core.text import counted, listed
from .._core.uv import WHEEL
from .._core.version import Version
from .._host.host import HostFacts
from .._judge.evidence import Verdict
from .._log.records import ReferenceRecord
from .._log.result import Trial
from .._search.question import Conclusion, Doubt
from .._search.stretches import suspects
from .facts import Facts
from .headline import DOES


def notes(facts: Facts) -> Iterator[str]:
    yield from _recommendation(facts)
    yield from _runtimes(facts)
    yield from _gaps(facts)
    finding = facts.finding
    for other in finding.stretches:
        if other != finding.headline and finding.doubt is not Doubt.GOOD_IS_BAD:
            span = " to ".join(map(str, dict.fromkeys((other.first_bad, other.last_bad))))
            yield f"Also seen: DirectML {span} {DOES[other.fault]}."
    yield from trial_notes(facts.answering_trials)
    yield from reference_notes(facts.reference, facts.host)


def trial_notes(trials: Sequence[Trial]) -> Iterator[str]:
    if close := [trial for trial in trials if trial.close]:
        accept = max(trial.accept_atol or 0 for trial in close)
        reject = min(trial.reject_atol or 0 for trial in close)
        yield (
            f"Close call on DirectML {listed(dict.fromkeys(trial.value for trial in close))}: the "
            "difference is above the noise, and not plainly wrong. To settle it, give "
            f"--rtol 0 --atol {accept:g} to accept it, or --rtol 0 --atol {reject:g} to reject it."
        )
    if shared := [trial for trial in trials if trial.provider_nodes and trial.cpu_nodes]:
        most = max(shared, key=lambda trial: trial.cpu_nodes)
        yield (
            f"onnxruntime put up to {counted(most.cpu_nodes, 'node')} on the CPU "
            f"({', '.join(most.cpu_operators)}). The verdicts say nothing of DirectML for those."
        )


def reference_notes(reference: ReferenceRecord, host: HostFacts) -> Iterator[str]:
    for name, why in reference.refused.items():
        yield f"The output {name!r} was not judged: it {why}."
    if reference.noise_problem:
        yield (
            "The model's noise could not be measured in full, so its limits come from its "
            f"precision: with slightly changed values, the CPU {reference.noise_problem}"
        )
    if host.caveat:
        yield host.caveat


def install_line(wheel: Version) -> str:
    """For any shell. Wheels before 1.19 need NumPy 1, and most don't say so."""
    return f"pip install {WHEEL}=={wheel}" + (' "numpy<2"' if wheel < Version.parse("1.19") else "")


def _recommendation(facts: Facts) -> Iterator[str]:
    release, outcome = facts.finding.recommended, facts.outcome
    if not release or facts.finding.conclusion not in (Conclusion.REGRESSION, Conclusion.FIXED):
        return
    yield f"Use DirectML {release}, the newest release shown good: {facts.dll_paths[release]}"
    own = facts.reference.onnxruntime
    there = [t for t in facts.trials if (t.value, t.onnxruntime) == (str(release), own)]
    if there and there[-1].verdict != Verdict.GOOD.value:
        line = install_line(outcome.runtime)
        pythons = history.series_of(outcome.runtime).pythons
        yield (
            f"onnxruntime has to go back too: under {own}, DirectML {release} is not good "
            f"({there[-1].reason}). On Python 3.{pythons[-1]} or older, run: {line}"
        )


def _runtimes(facts: Facts) -> Iterator[str]:
    outcome, shipped = facts.outcome, facts.question.shipped
    raising = [r for r, v in outcome.first.verdicts.items() if v is Verdict.ERROR and r < shipped]
    if not raising:
        return
    own = facts.reference.onnxruntime
    text = (
        f"Errors from DirectML {listed(sorted(raising))} may only be features that such old DLLs "
        f"lack: onnxruntime {own} was made for {shipped}."
    )
    if str(outcome.runtime) != own:
        text += f" So the answer comes from onnxruntime {outcome.runtime}."
    if outcome.still_hidden:
        text += f" Going further back did not help: {outcome.still_hidden}."
    elif outcome.finding.fault is None:
        text += " To search for such errors, give --fault error."
    yield text


def _gaps(facts: Facts) -> Iterator[str]:
    finding, question = facts.finding, facts.question
    if finding.conclusion is Conclusion.REGRESSION and finding.headline:
        unknown = suspects(finding.headline, question.releases)[:-1]
        what = "Suspects"
    elif finding.conclusion in (Conclusion.NO_FAULT, Conclusion.NEVER_WORKED):
        oldest = history.series_of(facts.outcome.runtime).oldest_directml
        low, high = max(oldest, question.good or oldest), question.bad
        every = sorted({*history.DIRECTML_RELEASES, *question.releases})
        unknown = [release for release in every if low <= release <= (high or release)]
        what = "Releases"
    else:
        return
    if absent := [release for release in unknown if release not in question.releases]:
        yield f"{what} that no source has, and so were not tried: {listed(absent)}."
    if skipped := [r for r in unknown if finding.verdicts.get(r) is Verdict.UNTESTABLE]:
        yield f"{what} that could not be tested: {listed(skipped)}."
