"""The finding of a search among releases, in words."""

from .._util import Version, counted, listed
from .answer import Answer
from .finding import Conclusion, Doubt, Stretch
from .question import Question
from .stretches import between, suspects


def finding_words(answer: Answer, question: Question) -> str:
    finding, name = answer.finding, answer.search.axis.title
    stretch, does = finding.stretch, answer.does(finding.fault)
    if finding.conclusion is Conclusion.FLAKY:
        return answer.flaky_words
    if finding.conclusion is Conclusion.NO_FAULT:
        good = sorted(finding.good)
        span = f"{good[0]} to {good[-1]}" if len(good) > 1 else good[0]
        releases = counted(len(good), f"{name} release")
        return f"no fault was found: {answer.all_is_well} on {releases} ({span})"
    if finding.doubt is Doubt.NO_GOOD_SIDE and stretch:
        return f"{name} {does} from {stretch.first_bad}, but no older release could be shown good"
    if finding.conclusion is Conclusion.INCONCLUSIVE or not stretch:
        return f"there is no answer: {_doubt(answer, question)}"
    if finding.conclusion is Conclusion.REGRESSION:
        names = suspects(stretch, question.existing)
        first = f"one of {listed(names)}" if len(names) > 1 else stretch.first_bad
        return (
            f"the first {name} release that {does} is {first}; "
            f"{stretch.last_good} is the last good one{_fix(stretch, question)}"
        )
    since = f"{name} {does} from {stretch.first_bad}, the oldest release that could be tested"
    return since + (_fix(stretch, question) if stretch.fixed_in else ", and no release is good")


def _fix(stretch: Stretch[Version], question: Question) -> str:
    if stretch.fixed_in:
        exact = len(between(stretch.last_bad, stretch.fixed_in, question.existing)) == 1
        return f", and it is fixed {'in' if exact else 'by'} {stretch.fixed_in}"
    return "" if question.bad else f", and it is not fixed as of {stretch.last_bad}"


def _doubt(answer: Answer, question: Question) -> str:
    finding, name = answer.finding, answer.search.axis.title
    does, stretch = answer.does(finding.fault), finding.stretch
    match finding.doubt:
        case Doubt.GOOD_IS_BAD:
            return f"{name} {question.good} was given as good, but it {does}"
        case Doubt.UNCONFIRMED if stretch:
            return f"{name} {stretch.first_bad} {does}, but its boundary could not be run again"
        case Doubt.NOT_FETCHED:
            return "some releases could not be fetched, and they may differ from the rest"
        case Doubt.ANCHOR_UNTESTED:
            trial = (answer.trials_at(question.anchor) or answer.trials[:1])[-1]
            return f"your {name} ({trial.value}) is not shown good: {trial.reason}"
    trial = (answer.undecided or answer.trials)[0]
    return f"no release could be shown good or bad ({name} {trial.value}: {trial.reason})"
