"""The answer of a search among releases, in one sentence."""

from collections.abc import Iterator

from ..._judge.verdict import Verdict
from ..._search.question import Conclusion, Doubt, Stretch
from ..._search.stretches import between, suspects
from ..._util.text import counted, listed, listed_briefly
from .facts import Facts


def headline(facts: Facts) -> str:
    converted = " and a converted model" if facts.converted else ""
    sentence = f"with {facts.scene.under}{converted}, {_finding(facts)}."
    if facts.stepped_back and facts.first.fault is facts.finding.fault is not None:
        model = " and your own model" if facts.converted else ""
        sentence += f" The fault is there with onnxruntime {facts.own_runtime}{model} too."
    sentence += "".join(_outputs(facts))
    if facts.reproduced is False:
        theirs = f"{facts.scene.heading} {facts.question.anchor}"
        return f"not reproduced on your setup ({theirs} is good): {sentence}"
    return sentence


def _outputs(facts: Facts) -> Iterator[str]:
    """Give the boundary of each output that has one, with outputs that share it together."""
    groups: dict[str, list[str]] = {}
    for found in facts.outputs:
        stretch, words = found.stretch, "no release that could be tested is good"
        if stretch.last_good:
            words = f"{stretch.last_good} is the last good release and {stretch.first_bad} is bad"
        elif stretch.fixed_in:
            words = f"{stretch.first_bad} is bad"
        words += f", and {stretch.fixed_in} is good" if stretch.fixed_in else ""
        other = str(found.runtime) != facts.scene.setup.onnxruntime
        groups.setdefault(words + f" (with onnxruntime {found.runtime})" * other, []).append(
            found.label
        )
    for words, labels in groups.items():
        yield f" For {listed_briefly(labels)}, {words}."


def _finding(facts: Facts) -> str:
    finding, stretch = facts.finding, facts.finding.headline
    if finding.conclusion is Conclusion.FLAKY:
        return facts.scene.flaky_words(finding.flaky)
    if finding.conclusion is Conclusion.NO_FAULT:
        return _no_fault(facts)
    if finding.conclusion is Conclusion.INCONCLUSIVE or not stretch:
        return (
            _doubt(facts)
            if finding.doubt is Doubt.NO_GOOD_SIDE
            else f"there is no answer: {_doubt(facts)}"
        )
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
    releases = counted(len(good), f"{facts.scene.heading} release")
    return f"no fault was found: {facts.scene.all_is_well} on {releases} ({span})"


def _doubt(facts: Facts) -> str:
    question, finding = facts.question, facts.finding
    does, name = facts.scene.does(finding.fault), facts.scene.heading
    first_bad = finding.headline.first_bad if finding.headline else None
    match finding.doubt:
        case Doubt.GOOD_IS_BAD:
            return f"{name} {question.good} was given as good, but it {does}"
        case Doubt.NO_GOOD_SIDE:
            return f"{name} {does} from {first_bad}, but no older release could be shown good"
        case Doubt.UNCONFIRMED:
            return f"{name} {first_bad} {does}, but its boundary could not be run again"
        case Doubt.NOT_FETCHED:
            return "some releases could not be fetched, and they may differ from the rest"
        case Doubt.ANCHOR_UNTESTED:
            own = [t for t in facts.scene.answering_trials if t.value == str(question.anchor)]
            trial = (own or facts.scene.answering_trials)[-1 if own else 0]
            return f"your {name} ({trial.value}) is not shown good: {trial.reason}"
        case _:
            trial = (facts.scene.undecided or facts.scene.answering_trials)[0]
            return f"no release could be shown good or bad ({name} {trial.value}: {trial.reason})"
