"""Gives a search its trials, and keeps those of this run in order."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Protocol, TypeVar

from .._env import history
from .._env.cache.dlls import Dll
from .._env.pe import dll_version
from .._env.providers import DIRECTML
from .._env.sources.catalog import Catalog
from .._env.sources.source import Unavailable
from .._env.workspace import Workspace
from .._judge.judgement import Judgement, Measurement, judge
from .._judge.verdict import Verdict
from .._report.words.trials import progress_line, trial_of
from .._search.sweep import Tryer
from .._util.version import Version
from .kit import Kit
from .log.folder import RunFolder
from .log.records import TrialRecord
from .log.result import Trial
from .setup import Setup

V = TypeVar("V", bound=Hashable)


class Rig(Protocol):
    """What is run in a trial: a model, or the user's own program."""

    def logged(self, kit: Kit, baseline: Kit | None) -> list[TrialRecord]: ...

    def run(self, kit: Kit, baseline: Kit | None) -> TrialRecord: ...

    def measure(self, record: TrialRecord) -> Measurement: ...


class Lab:
    """To resume, a search simply starts again, and is handed logged trials while they last."""

    def __init__(
        self, space: Workspace, folder: RunFolder, rig: Rig, catalog: Catalog, axis: str
    ) -> None:
        self.space, self.folder, self.rig, self.catalog = space, folder, rig, catalog
        self.axis = axis  # along which trials are named, and held against each other
        self.baseline: Setup | None = None  # against which each trial is timed
        self.given_good: str | None = None  # the value whose error can't be the one sought
        self.done: list[tuple[TrialRecord, Measurement]] = []
        self.dlls: dict[str, Dll] = {}  # by SHA-256
        self.not_fetched: dict[str, str] = {}  # for reasons that may pass
        self._prefetcher = space.prefetcher(catalog)
        self._logged: dict[Setup, Iterator[TrialRecord]] = {}

    def attempt(self, setup: Setup, rig: Rig | None = None, then: Sequence[Version] = ()) -> None:
        """Adds a trial. `then` holds the DirectML releases that may be needed after it."""
        try:
            kit, baseline = self.kit(setup), self.kit(self.baseline) if self.baseline else None
        except Unavailable as problem:
            return self.not_run(setup, str(problem))
        rig = rig or self.rig
        if setup not in self._logged:
            self._logged[setup] = iter(rig.logged(kit, baseline))
        logged = next(self._logged[setup], None)
        if logged:
            return self._add(logged, rig.measure(logged), " (from the log)")
        self._prefetcher.expect(then)
        # A mishap before the model ran, or while it was timed, must not take a value out.
        for _ in range(2):
            self._add(record := rig.run(kit, baseline), rig.measure(record))
            mishap = record.timing or (record.ending and record.ending.died)
            if not (mishap and self.judgements()[-1].verdict is Verdict.UNTESTABLE):
                break
        return None

    def settle(self, setup: Setup, attempt: Callable[[Setup], object] | None = None) -> Verdict:
        """Adds trials until `setup` has a verdict."""
        return Tryer(self.verdicts, attempt or self.attempt).verdict(setup)

    def not_run(self, setup: Setup, why: str) -> None:
        record = TrialRecord("", setup, self.space.host_facts.build, None, None, why)
        self.folder.append(record)
        self._add(record, Measurement("", (Verdict.UNTESTABLE, why)))

    def forget(self) -> None:
        """The log keeps the trials."""
        self.done, self._logged = [], {}

    def kit(self, setup: Setup) -> Kit:
        """Raises `Unavailable` if there is no DLL for it."""
        if setup.provider != DIRECTML.key:
            return Kit(setup, None)
        runtime = Version.find(setup.onnxruntime)
        if setup.directml:
            dll = self._fetch(Version.parse(setup.directml), runtime)
        else:
            own = self.space.sandboxes.get(Version.parse(setup.onnxruntime)).own_dll
            dll = self.space.store.add(own, dll_version(own))
        self.dlls[dll.sha256] = dll
        return Kit(setup, dll)

    def judgements(self) -> list[Judgement]:
        return judge([replace(m, subject=r.setup.value(self.axis)) for r, m in self.done])

    def verdicts(self, output: str | None = None) -> dict[Setup, list[Verdict]]:
        """With the label of an `output`, the verdicts are about that output alone."""
        found: dict[Setup, list[Verdict]] = {}
        for (record, _), judgement in zip(self.done, self.judgements(), strict=True):
            verdict = judgement.outputs.get(output or "", judgement.verdict)
            other = self._raised_another(record)
            found.setdefault(record.setup, []).append(Verdict.OTHER_ERROR if other else verdict)
        return found

    def _raised_another(self, record: TrialRecord) -> bool:
        """The error sought is the first that was met, since a search starts on the user's setup."""
        raising = [r for r, m in self.done if m.failure and m.failure[0] is Verdict.ERROR]
        first = next((r for r in raising if r.setup.value(self.axis) != self.given_good), None)
        if not (first and any(record is each for each in raising)):
            return False
        sought, own = (each.ending and each.ending.raised for each in (first, record))
        return bool(sought and own and not own.is_same(sought))

    def tryer(
        self,
        setups: dict[V, Setup],
        attempt: Callable[[Setup], object] | None = None,
        output: str | None = None,
    ) -> Tryer[V]:
        """The trials of `setups`, by the values that a search knows them by."""

        def trials() -> dict[V, list[Verdict]]:
            found = self.verdicts(output)
            return {value: found[setup] for value, setup in setups.items() if setup in found}

        return Tryer(trials, lambda value: (attempt or self.attempt)(setups[value]))

    def trials(self) -> list[Trial]:
        return [
            replace(
                trial_of(record, measured, judgement, self.axis, self.space.host_facts),
                other_error=self._raised_another(record),
            )
            for (record, measured), judgement in zip(self.done, self.judgements(), strict=True)
        ]

    def _fetch(self, release: Version, runtime: Version | None) -> Dll:
        if runtime and release < (oldest := history.series_of(runtime).oldest_directml):
            raise Unavailable(
                f"onnxruntime {runtime} needs DirectML {oldest} or later to make a device"
            )
        try:
            return self._prefetcher.fetch(release)
        except Unavailable as problem:
            if problem.passing:
                self.not_fetched[f"DirectML {release}"] = str(problem)
            raise Unavailable(f"not to be had: {problem}") from None

    def _add(self, record: TrialRecord, measured: Measurement, remark: str = "") -> None:
        self.done.append((record, measured))
        *earlier, trial = self.trials()
        self.space.progress.say(progress_line(trial, self.axis, earlier) + remark)
