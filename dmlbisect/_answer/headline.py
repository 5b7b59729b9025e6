"""The answer in one sentence."""

from .._core.text import counted, listed
from .._judge.evidence import Verdict
from .._search.question import Conclusion, Doubt, Stretch
from .._search.stretches import between, suspects
from .facts import Facts
from .trials import tally

DOES = {
    Verdict.WRONG: "gives wrong outputs",
    Verdict.ERROR: "raises an error",
    Verdict.CRASH: "crashes",
    Verdict.HANG: "hangs",
}


def headline(facts: Facts) -> str:
    sentence = f"with onnxruntime {facts.outcome.runtime}, {_finding(facts)}."
    if facts.reproduced is False:
        return (
            f"Not reproduced on your setup (DirectML {facts.question.anchor} is good): {sentence}"
        )
    return sentence[0].upper() + sentence[1:]


def _finding(facts: Facts) -> str:
    finding, stretch = facts.finding, facts.finding.headline
    if finding.conclusion is Conclusion.FLAKY:
        return _flaky(facts)
    if finding.conclusion is Conclusion.NO_FAULT:
        return _no_fault(facts)
    if finding.conclusion is Conclusion.INCONCLUSIVE or not stretch:
        return f"there is no answer: {_doubt(facts)}"
    does = DOES[stretch.fault]
    if finding.conclusion is Conclusion.REGRESSION:
        names = suspects(stretch, facts.question.releases)
        first = f"one of {listed(names)}" if len(names) > 1 else stretch.first_bad
        return (
            f"the first DirectML release that {does} is {first}; "
            f"{stretch.last_good} is the last good one{_fix(facts, stretch)}"
        )
    since = f"DirectML {does} from {stretch.first_bad}, the oldest release that could be tested"
    return since + (_fix(facts, stretch) if stretch.fixed_in else ", and no release is good")


def _fix(facts: Facts, stretch: Stretch) -> str:
    if stretch.fixed_in:
        exact = len(between(stretch.last_bad, stretch.fixed_in, facts.question.releases)) == 1
        return f", and it is fixed {'in' if exact else 'by'} {stretch.fixed_in}"
    return "" if facts.question.bad else f", and it is not fixed as of {stretch.last_bad}"


def _flaky(facts: Facts) -> str:
    def counts(release: str) -> str:
        trials = [trial for trial in facts.answering_trials if trial.value == release]
        parts = [f"{verdict} in {count}" for verdict, count in tally(trials).items()]
        return f"{release} was {listed(parts)} of {len(trials)} trials"

    each = "; ".join(counts(str(release)) for release in facts.finding.flaky)
    return f"the fault is flaky, so no release can be named: DirectML {each}"


def _no_fault(facts: Facts) -> str:
    good = sorted(r for r, verdict in facts.finding.verdicts.items() if verdict is Verdict.GOOD)
    span = f"{good[0]} to {good[-1]}" if len(good) > 1 else good[0]
    close = any(trial.close for trial in facts.answering_trials)
    return (
        f"no fault was found{', in a close call' if close else ''}: the outputs agree with the "
        f"CPU on {counted(len(good), 'DirectML release')} ({span})"
    )


def _doubt(facts: Facts) -> str:
    question, finding = facts.question, facts.finding
    does = DOES[finding.fault or Verdict.WRONG]
    first_bad = finding.headline.first_bad if finding.headline else None
    match finding.doubt:
        case Doubt.GOOD_IS_BAD:
            return f"DirectML {question.good} was given as good, but it {does}"
        case Doubt.NO_GOOD_SIDE:
            return f"DirectML {first_bad} {does}, but no older release could be shown good"
        case Doubt.UNCONFIRMED:
            return f"DirectML {first_bad} {does}, but its boundary could not be run again"
        case Doubt.NOT_FETCHED:
            return "some releases could not be fetched, and they may differ from the rest"
        case Doubt.ANCHOR_UNTESTED:
            own = [t for t in facts.answering_trials if t.value == str(question.anchor)]
            trial = (own or facts.answering_trials)[-1 if own else 0]
            return f"your DirectML ({trial.value}) is not shown good: {trial.reason}"
        case _:
            trial = facts.answering_trials[0]
            return f"no release could be shown good or bad (DirectML {trial.value}: {trial.reason})"
