"""One search: what the user brought, and the trials so far."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from .._env.providers import DIRECTML
from .._env.releases import Releases
from .._env.sandbox.installed import Installed
from .._env.sources.catalog import loose
from .._env.sources.source import Unavailable
from .._env.workspace import Workspace
from .._judge.judgement import Judgement, judge
from .._judge.verdict import Verdict
from .._model.inputs.read import Inputs
from .._trial.case import TestCase
from .._trial.log.records import ReferenceRecord
from .._trial.log.result import Trial
from .._trial.program import ProgramCase
from .._trial.runner import Outcome, Runner
from .._trial.setup import Setup
from .._trial.worker.protocol import Adapter
from .._util.errors import MachineError
from .._util.version import Version
from .finding import V
from .options import RunOptions
from .probe import Probe
from .trials import progress_line, trial_of

if TYPE_CHECKING:
    from .axis import Axis

UNSEEN_GPU = "a GPU of the command's own choice"


@dataclass(frozen=True)
class Search:
    """To resume, a search simply starts again, and is given logged trials while they last.

    A changed copy shares the trials of the original.
    """

    options: RunOptions
    runner: Runner
    case: TestCase | ProgramCase
    inputs: Inputs
    releases: Releases
    installed: Installed | None
    adapters: list[Adapter]
    home: Setup  # the user's own setup, but for the DLL
    axis: "Axis"  # along which trials are named, and compared with each other
    baseline: Setup | None = None  # against which each trial is timed
    case_for: Callable[[Setup], TestCase] | None = None  # raises `Unavailable` to skip a setup
    shares: bool = False  # whether a setup's first trial goes to a worker that serves other models
    prefix: str | None = ""  # of each line of progress; with None, there are no lines
    repeats: bool = False  # whether its logged trials have been shown already
    outcomes: list[Outcome] = field(default_factory=list)

    @property
    def space(self) -> Workspace:
        return self.runner.space

    @property
    def model_case(self) -> TestCase:
        assert isinstance(self.case, TestCase)
        return self.case

    @property
    def reference(self) -> ReferenceRecord | None:
        """Return None if the trials run the user's own program."""
        return self.case.reference.record if isinstance(self.case, TestCase) else None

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
            self.runner.trial(case, setup, baseline=self.baseline, reuse=worker, upcoming=upcoming)
        )

    def say(self, line: str) -> None:
        if self.prefix is not None:
            self.space.progress.say(self.prefix + line)

    def skip(self, setup: Setup, why: str) -> None:
        self._add(self.runner.not_run(self.case.folder, setup, why))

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
        value = self.axis.value
        return judge([replace(o.measurement, subject=value(o.record.setup)) for o in self.outcomes])

    def verdicts(self, output: str | None = None) -> dict[Setup, list[Verdict]]:
        """Return the verdicts that a search goes by, which leave out outputs with no reference."""
        found: dict[Setup, list[Verdict]] = {}
        for outcome, judgement in zip(self.outcomes, self.judgements(), strict=True):
            verdict = Verdict.GOOD if judgement.is_partial else judgement.verdict
            verdict = judgement.outputs.get(output or "", verdict)
            verdict = Verdict.OTHER_ERROR if self._raised_another(outcome) else verdict
            found.setdefault(outcome.record.setup, []).append(verdict)
        return found

    def trials(self) -> list[Trial]:
        axis, host = self.axis, self.space.host_facts
        found = [
            trial_of(outcome, judgement, axis, host, self._raised_another(outcome))
            for outcome, judgement in zip(self.outcomes, self.judgements(), strict=True)
        ]
        if self.reference:
            return found
        return [replace(each, adapter=UNSEEN_GPU, vendor=None, driver="unknown") for each in found]

    @property
    def is_partial(self) -> bool:
        """Tell whether a trial that the search takes for good has an output that was not judged."""
        return any(judgement.is_partial for judgement in self.judgements())

    @property
    def is_native(self) -> bool:
        return bool(self.installed and self.installed.is_native)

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

    def require_fetched(self) -> None:
        missing = self.runner.installations.not_fetched
        if missing and not any(outcome.record.ending for outcome in self.outcomes):
            what, why = next(iter(missing.items()))
            raise MachineError(
                f"{what} could not be fetched, and nothing else could be tried: {why}.\n"
                "Check the network and run the same command again, or name another --source."
            )

    def named_dll(self) -> str | None:
        return _named_dll(self.options, self.releases)

    def held(self) -> Setup:
        return held_setup(self.space, self.options, self.releases, self.home)

    def offer_dll_of(self, wheel: Version) -> Version:
        return _offer_dll_of(self.space, self.releases, wheel)

    def _raised_another(self, outcome: Outcome) -> bool:
        """Tell whether a trial raised another error than the first, on the user's setup."""
        if not (own := outcome.error):
            return False
        good = str(self.options.good)
        errors = (o.error for o in self.outcomes if self.axis.value(o.record.setup) != good)
        return not own.is_same(next(filter(None, errors), own))

    def _add(self, outcome: Outcome) -> None:
        """Record a trial and show it, unless it failed in a worker that had run other models."""
        for each in (o for o in (outcome.earlier, outcome) if o and not o.suspect):
            self.outcomes.append(each)
            if self.prefix is not None and not (self.repeats and each.replayed):
                line = progress_line(self.trials()[-1], self.axis, len(self._times(each)))
                self.space.progress.tried(self.prefix + line, replayed=each.replayed)

    def _times(self, outcome: Outcome) -> list[Outcome]:
        return [each for each in self.outcomes if each.record.setup == outcome.record.setup]


def held_setup(space: Workspace, options: RunOptions, releases: Releases, home: Setup) -> Setup:
    """Return the user's setup with the DLL that they named, or have, or their wheel ships."""
    release = _named_dll(options, releases) or releases.own
    if release is None and options.provider is DIRECTML:
        release = _offer_dll_of(space, releases, home.runtime)
    return replace(home, directml=str(release) if release else None)


def _named_dll(options: RunOptions, releases: Releases) -> str | None:
    """Return the release of --dml, or else of the one --dll."""
    release = options.dml or next(iter(releases.given), None)
    return str(release) if release else None


def _offer_dll_of(space: Workspace, releases: Releases, wheel: Version) -> Version:
    offer = loose(space.sandboxes.get(wheel).own_dll, "the wheel")
    releases.catalog.prefer(offer)
    return offer.version
