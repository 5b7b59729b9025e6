"""What the searches among DirectML's and onnxruntime's releases share."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from .._formats.verdict import Verdict
from .._trial.log.answer import AnswerRecord
from .._trial.setup import Setup
from .._util import InputError, Version, listed
from .answer import Answer, NextStep
from .axis import Rule, SearchFlags
from .finding import Conclusion, Doubt, Finding
from .headline import finding_words
from .options import RunOptions
from .question import Question
from .search import Search
from .searching import SearchAxis
from .stretches import suspects


class ReleaseAxis(SearchAxis):
    has_releases = True

    def rules(self, options: SearchFlags) -> Iterable[Rule]:
        both = options.span and (options.good or options.bad)
        yield both, "--range and --good or --bad both bound the search", "Give only one kind"

    def repeat(self, record: AnswerRecord, options: RunOptions) -> RunOptions:
        if not (record.result.first_bad and record.shown):
            return options
        good, bad = record.result.last_good or "", self.value(record.shown.setup)
        return replace(options, good=Version.find(good), bad=Version.find(bad), span=None)


def question_of(
    options: RunOptions, offered: Iterable[Version], known: Iterable[Version], own: Version | None
) -> Question:
    span = options.span
    offered, known = (
        tuple(r for r in each if not span or span.holds(r)) for each in (offered, known)
    )
    if not offered:
        raise InputError(f"No release lies in --range {span}.\nWiden it, or leave it out.")
    return Question(
        offered, known, options.good, options.bad, own, options.fault, options.everything
    )


def answer_among_releases(
    search: Search,
    setup: Setup,
    question: Question,
    finding: Finding[Version],
    *,
    oldest: Version,
    addition: str = "",
    more: str = "",
) -> Answer:
    """Put a finding in words, with an `addition` to the setup and `more` after the sentence.

    Releases before `oldest` can't run under the setup, and so are not reported as missing.
    """
    answer = Answer(search, setup, finding := _with_gaps(search, question, finding))
    sentence = f"with {answer.under}{addition}, {finding_words(answer, question)}.{more}"
    first, anchor, stretch = finding.original or finding, question.anchor, finding.stretch
    verdict = first.verdicts.get(anchor) if anchor else None
    reproduced = True if verdict and verdict is first.fault else None
    if verdict is Verdict.GOOD:
        theirs, reproduced = f"{search.axis.title} {anchor}", False
        sentence = f"not reproduced on your setup ({theirs} is good): {sentence}"
    good = [] if search.is_partial else finding.good
    return replace(
        answer,
        sentence=sentence,
        notes=(*_notes(answer, question, oldest),),
        next_step=_next_step(answer, question),
        fields={
            "suspects": tuple(map(str, suspects(stretch, question.existing))) if stretch else (),
            "recommended": str(max(good)) if good else None,
            "reproduced": reproduced,
        },
    )


def mismatch_notes(answer: Answer, question: Question, cause: str) -> Iterator[str]:
    """Say which errors may only mean that the runtime is too new for the DLL."""
    finding = answer.finding
    verdicts, errors = (finding.original or finding).verdicts, (Verdict.ERROR, Verdict.OTHER_ERROR)
    if raising := sorted(r for r in question.mismatched if verdicts.get(r) in errors):
        text = f"Errors from {answer.search.axis.title} {listed(raising)} may only be {cause}"
        if finding.obstacle:
            yield f"{text} Going further back did not help: {finding.obstacle}."
        else:
            yield text if finding.fault else f"{text} To search for them, give --fault error."
    elif finding.obstacle:
        yield f"The oldest releases need an older onnxruntime, but {finding.obstacle}."


def _with_gaps(search: Search, question: Question, finding: Finding[Version]) -> Finding[Version]:
    """Withdraw a claim about all releases where one that matters could not be tried."""
    search.require_fetched(search.outcomes)
    cleared = finding.conclusion is Conclusion.NO_FAULT
    never = finding.conclusion is Conclusion.NEVER_WORKED
    broken = search.axis.varies_dll and any(file.own for file in search.releases.unusable)
    if cleared and broken and not question.bad:
        doubt = Doubt.ANCHOR_UNTESTED
    elif (cleared or never) and search.runner.not_fetched:
        doubt = Doubt.NOT_FETCHED
    elif never and any(judgement.undecided for judgement in search.judgements()):
        doubt = Doubt.NO_GOOD_SIDE
    else:
        return finding
    return replace(finding, conclusion=Conclusion.INCONCLUSIVE, doubt=doubt)


def _notes(answer: Answer, question: Question, oldest: Version) -> Iterator[str]:
    finding, name = answer.finding, answer.search.axis.title
    unknown, what = [], "Releases"
    if finding.conclusion is Conclusion.REGRESSION and finding.stretch:
        unknown, what = suspects(finding.stretch, question.existing)[:-1], "Suspects"
    elif finding.conclusion is Conclusion.NEVER_WORKED or (
        finding.conclusion is Conclusion.NO_FAULT and {*question.window} <= {*finding.verdicts}
    ):
        low, high = max(oldest, question.good or oldest), question.bad
        unknown = [release for release in question.existing if low <= release <= (high or release)]
    if absent := [release for release in unknown if release not in question.releases]:
        yield f"{what} that no source has, and so were not tried: {listed(absent)}."
    if skipped := [r for r in unknown if finding.verdicts.get(r) is Verdict.UNTESTABLE]:
        yield f"{what} that could not be tested: {listed(skipped)}."
    for other in finding.stretches:
        if other != finding.stretch and finding.doubt is not Doubt.GOOD_IS_BAD:
            span = " to ".join(map(str, dict.fromkeys((other.first_bad, other.last_bad))))
            yield f"Also seen: {name} {span} {answer.does(other.fault)}."
    others = sorted(r for r, verdict in finding.verdicts.items() if verdict is Verdict.OTHER_ERROR)
    if others and finding.fault is Verdict.ERROR:
        yield f"{name} {listed(others)} raised another error than the one sought."


def _next_step(answer: Answer, question: Question) -> NextStep:
    finding = answer.finding
    if finding.conclusion not in (Conclusion.NO_FAULT, Conclusion.INCONCLUSIVE):
        return "report" if finding.flaky else "explain"
    if settling := answer.settling():
        return settling
    again = answer.again()
    ends = (question.good, question.bad) != (again.good, again.bad)
    if finding.doubt in (Doubt.NOT_FETCHED, Doubt.UNCONFIRMED) or ends:
        return again
    if finding.hidden and again.ort and answer.search.axis.varies_dll:
        return replace(again, ort=None)
    if finding.stretch:
        return "explain"
    seen = [verdict for _, verdict in sorted(finding.verdicts.items()) if verdict.is_failure]
    if finding.fault is None and seen and not answer.undecided:
        return replace(again, fault=seen[-1])
    return "report" if finding.conclusion is Conclusion.NO_FAULT or answer.undecided else "doctor"
