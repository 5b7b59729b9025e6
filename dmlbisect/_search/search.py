"""One search: a testbed, and the trials so far."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .._env.sources.source import Unavailable
from .._formats.result import Trial
from .._formats.verdict import Verdict
from .._judge.judgement import Judgement
from .._judge.verdict import Outcome, not_run, verdict_on
from .._trial.case import TestCase
from .._trial.runner import AnyCase
from .._trial.setup import Setup
from .finding import V
from .probe import Probe
from .testbed import Testbed
from .trials import progress_line


@dataclass(frozen=True)
class Search(Testbed):
    """Keeps the trials of a search. A changed copy shares those of the original.

    To resume, a search simply starts again, and is given logged trials while they last.
    """

    baseline: Setup | None = None  # against which each trial is timed
    case_for: Callable[[Setup], AnyCase] | None = None  # raises `Unavailable` to skip a setup
    shares: bool = False  # whether a setup's first trial goes to a worker that serves other models
    prefix: str | None = ""  # of each line of progress; with None, there are no lines
    repeats: bool = False  # whether its logged trials have been shown already
    outcomes: list[Outcome] = field(default_factory=list)

    def restarted(self, **changes: Any) -> "Search":
        self.runner.rewind(self.case.folder)
        return replace(self, outcomes=[], repeats=bool(self.outcomes), **changes)

    def attempt(self, setup: Setup, upcoming: Sequence[Setup] = ()) -> None:
        try:
            case = self.case_for(setup) if self.case_for else self.case
        except Unavailable as problem:
            self.skip(setup, str(problem))
            return
        worker = None
        if self.shares and all(outcome.record.setup != setup for outcome in self.outcomes):
            assert isinstance(case, TestCase)
            case, worker = replace(case, expects_errors=True), setup.process
        self._add(
            verdict_on(
                self.runner, case, setup, baseline=self.baseline, reuse=worker, upcoming=upcoming
            )
        )

    def say(self, line: str) -> None:
        if self.prefix is not None:
            self.space.progress.say(self.prefix + line)

    def skip(self, setup: Setup, why: str) -> None:
        self._add(not_run(self.runner, self.case.folder, setup, why))

    def probe(self, setups: Mapping[V, Setup], output: str | None = None) -> Probe[V]:
        """Return a probe of `setups`. With an output's label, it sees that output's verdicts."""

        def trials() -> dict[V, list[Verdict]]:
            found = self.verdicts(output)
            return {value: found[setup] for value, setup in setups.items() if setup in found}

        def attempt(value: V, then: Sequence[V]) -> None:
            self.attempt(setups[value], [setups[each] for each in then])

        probe = Probe(trials, attempt)
        return replace(probe, expect=self.space.progress.expect) if self.prefix == "" else probe

    def settle(self, setup: Setup) -> Verdict:
        return self.probe({setup: setup}).verdict(setup)

    def judgements(self) -> list[Judgement]:
        return [outcome.judgement for outcome in self.outcomes]

    def verdicts(self, output: str | None = None) -> dict[Setup, list[Verdict]]:
        """Return the verdicts that a search goes by, which leave out outputs with no reference."""
        found: dict[Setup, list[Verdict]] = {}
        for outcome in self.outcomes:
            judgement = outcome.judgement
            verdict = Verdict.GOOD if judgement.is_partial else judgement.verdict
            verdict = judgement.outputs.get(output, verdict) if output else verdict
            verdict = Verdict.OTHER_ERROR if self._raised_another(outcome) else verdict
            found.setdefault(outcome.record.setup, []).append(verdict)
        # A race comes by chance, and ends in many ways. So any sight of it counts, as one fault.
        raced = [outcome for outcome in self.outcomes if outcome.failed_in_repeats]
        for setup in (outcome.record.setup for outcome in raced):
            found[setup] = [self.options.fault or raced[0].judgement.verdict] * len(found[setup])
        return found

    def trials(self) -> list[Trial]:
        return [self.described(each, self._raised_another(each)) for each in self.outcomes]

    @property
    def is_partial(self) -> bool:
        """Tell whether a trial that the search takes for good has an output that was not judged."""
        return any(judgement.is_partial for judgement in self.judgements())

    def with_baseline(self, setups: Iterable[Setup], good: Setup | None = None) -> "Search":
        """Return the search with a baseline if slowness is sought: `good`, or the fastest setup."""
        if self.options.fault is not Verdict.SLOW or self.baseline:
            return self
        fastest = good
        for setup in () if good else setups:
            verdict = replace(self, baseline=fastest).settle(setup)
            timing = self.outcomes[-1].record.timing
            if verdict is Verdict.GOOD and (not timing or timing.beats_baseline):
                fastest = setup
        if fastest:
            self.space.progress.say(f"The baseline: {self.axis.value(fastest)}")
        return self.restarted(baseline=fastest)

    def _raised_another(self, outcome: Outcome) -> bool:
        """Tell whether a trial raised another error than the first, on the user's setup."""
        if not (own := outcome.error) or outcome.failed_in_repeats:
            return False
        good = str(self.options.good)
        errors = (o.error for o in self.outcomes if self.axis.value(o.record.setup) != good)
        return not own.is_same(next(filter(None, errors), own))

    def _add(self, outcome: Outcome) -> None:
        """Record a trial and show it, after the attempts that had to be repeated."""
        for each in (*outcome.earlier, outcome):
            self.outcomes.append(each)
            if self.prefix is not None and not (self.repeats and each.replayed):
                line = progress_line(self.trials()[-1], self.axis, len(self._times(each)))
                self.space.progress.tried(self.prefix + line, replayed=each.replayed)

    def _times(self, outcome: Outcome) -> list[Outcome]:
        return [each for each in self.outcomes if each.record.setup == outcome.record.setup]
