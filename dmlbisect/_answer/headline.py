"""The answer of a search among releases, in one sentence."""

from .._core.text import counted, listed
from .._judge.evidence import Verdict
from .._search.question import Conclusion, Doubt, Stretch
from .._search.stretches import between, suspects
from .facts import Facts


def headline(facts: Facts) -> str:
    sentence = f"with {facts.scene.under}, {_finding(facts)}."
    if facts.reproduced is False:
        theirs = f"{facts.scene.heading} {facts.question.anchor}"
        return f"not reproduced on your setup ({theirs} is good): {sentence}"
    return sentence


def _finding(facts: Facts) -> str:
    finding, stretch = facts.finding, facts.finding.headline
    if finding.conclusion is Conclusion.FLAKY:
        return facts.scene.flaky_words(finding.flaky)
    if finding.conclusion is Conclusion.NO_FAULT:
        return _no_fault(facts)
    if finding.conclusion is Conclusion.INCONCLUSIVE or not stretch:
        return f"there is no answer: {_doubt(facts)}"
    does, name = facts.scene.does(stretch.fault), facts.scene.heading
    if finding.conclusion is Conclusion.REGRESSION:
        names = suspects(stretch, facts.question.existing)
        first = f"one of {listed(names)}" if len(names) > 1 else stretch.first_bad
        return (
            f"the first {name} release that {does} is {first}; "
            f"{stretch.last_good} is the last good one{_fix(facts, stretch)}"
        )
    since = f"{name} {does} from {stretch.first_bad}, the oldest release that could be tested"
    return since + (_fix(facts, stretch) if stretch.fixed_in else ", and no release is good")


def _fix(facts: Facts, stretch: Stretch) -> str:
    if stretch.fixed_in:
        exact = len(between(stretch.last_bad, stretch.fixed_in, facts.question.existing)) == 1
        return f", and it is fixed {'in' if exact else 'by'} {stretch.fixed_in}"
    return "" if facts.question.bad else f", and it is not fixed as of {stretch.last_bad}"


def _no_fault(facts: Facts) -> str:
    good = sorted(r for r, verdict in facts.finding.verdicts.items() if verdict is Verdict.GOOD)
    span = f"{good[0]} to {good[-1]}" if len(good) > 1 else good[0]
    close = any(trial.close for trial in facts.scene.answering_trials)
    releases = counted(len(good), f"{facts.scene.heading} release")
    return (
        f"no fault was found{', in a close call' if close else ''}: {facts.scene.all_is_well} on "
        f"{releases} ({span})"
    )


def _doubt(facts: Facts) -> str:
    question, finding = facts.question, facts.finding
    does, name = facts.scene.does(finding.fault), facts.scene.heading
    first_bad = finding.headline.first_bad if finding.headline else None
    match finding.doubt:
        case Doubt.GOOD_IS_BAD:
            return f"{name} {question.good} was given as good, but it {does}"
        case Doubt.NO_GOOD_SIDE:
            return f"{name} {first_bad} {does}, but no older release could be shown good"
        case Doubt.UNCONFIRMED:
            return f"{name} {first_bad} {does}, but its boundary could not be run again"
        case Doubt.NOT_FETCHED:
            return "some releases could not be fetched, and they may differ from the rest"
        case Doubt.ANCHOR_UNTESTED:
            own = [t for t in facts.scene.answering_trials if t.value == str(question.anchor)]
            trial = (own or facts.scene.answering_trials)[-1 if own else 0]
            return f"your {name} ({trial.value}) is not shown good: {trial.reason}"
        case _:
            trial = facts.scene.answering_trials[0]
            return f"no release could be shown good or bad ({name} {trial.value}: {trial.reason})"
