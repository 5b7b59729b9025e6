"""How an axis is searched. Each such axis has a file in axes/."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from typing import ClassVar

from .._formats.verdict import Verdict
from .._trial.log.answer import AnswerRecord
from .._trial.setup import Setup
from .answer import DOES, Answer, NextStep
from .axis import Axis, Rule, SearchFlags
from .finding import Conclusion
from .options import RunOptions
from .search import Search
from .sweep import sweep


class SearchAxis(Axis):
    @abstractmethod
    def search(self, search: Search) -> Answer: ...

    def leads(self, answer: Answer) -> Iterable[tuple[str, RunOptions]]:
        """Suggest runs along this axis after another found no cause, each with its subject."""
        return ()

    def repeat(self, record: AnswerRecord, options: RunOptions) -> RunOptions:
        """Narrow the options that repeat a finished run to the values that it found."""
        return options


def searchable(axis: Axis) -> SearchAxis:
    assert isinstance(axis, SearchAxis)
    return axis


class SweepAxis(SearchAxis):
    """An axis whose values have no order, and are all tried."""

    preposition: ClassVar[str] = "with"

    @abstractmethod
    def setups(self, search: Search, own: Setup) -> Iterable[Setup]:
        """Return one setup for each value, with the user's `own` first."""

    def search(self, search: Search, own: Setup | None = None) -> Answer:
        setups = {self.value(setup): setup for setup in self.setups(search, own or search.held())}
        search = search.with_baseline(setups.values())
        finding = sweep(search.probe(setups), list(setups), search.options.fault)
        answer = Answer(search, next(iter(setups.values())), finding)
        on, words = self.preposition, ""
        good, bad = (answer.values_that_are(verdict) for verdict in (Verdict.GOOD, finding.fault))
        if finding.conclusion in (Conclusion.DIFFERS, Conclusion.NEVER_WORKED):
            words = (
                f"the model {answer.does(finding.fault)} {on} {answer.named(*bad)}, and is good "
            )
            words += f"{on} {answer.named(*good) if good else 'none'}"
        elif finding.conclusion is Conclusion.NO_FAULT:
            words = f"no fault was found: {answer.all_is_well} {on} {answer.named(*good)}"
        return conclude(replace(answer, setup=setups[bad[0]]) if bad else answer, words)

    def rules(self, options: SearchFlags) -> Iterable[Rule]:
        yield (
            options.good or options.bad or options.span,
            f"--axis {self.name} has no order, and tries every value",
            "Leave out --good, --bad and --range",
        )


def conclude(answer: Answer, words: str) -> Answer:
    """Complete an answer that is not about releases. Empty `words` mean that it has no result."""
    answer.search.require_fetched(answer.search.outcomes)
    fault, trials = answer.finding.fault, answer.all_trials
    step: NextStep = "explain" if fault else answer.settling() or "report"
    if answer.finding.flaky:
        words, step = answer.flaky_words, "report"
    elif not words:
        unsure = next((trial for trial in trials if trial.verdict != "good"), trials[0])
        words = f"there is no answer: {answer.named(unsure.value)} is not shown good"
        words += f" ({unsure.reason})" if unsure.reason else ""
        seen = Verdict(unsure.verdict)
        again = answer.again(fault=seen) if seen.is_failure else answer.again()
        step = answer.settling() or ("report" if unsure.undecided else again)
    others = [
        f"Also seen: the model {answer.does(verdict)} with {answer.named(*values)}."
        for verdict in DOES
        if verdict is not fault and (values := answer.values_that_are(verdict))
    ]
    sentence = f"with {answer.under}, {words}."
    return replace(answer, sentence=sentence, notes=(*others,), next_step=step)
