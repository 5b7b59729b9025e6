"""Gives the search its trials, and keeps those of this run in order."""

from collections.abc import Iterator

from .._answer.trials import progress_line, trial_of
from .._cache.dlls import Dll
from .._core import history
from .._core.errors import MachineError
from .._core.version import Version
from .._judge.evidence import Verdict
from .._judge.verdict import Measured, judge
from .._log.records import TrialRecord
from .._log.result import Trial
from .._search.runtimes import NoOlderRuntime
from .._sources.catalog import Catalog
from .._sources.source import Unavailable
from .bench import Bench
from .runtime import made_for, too_new
from .trial import log_not_run, logged_trials, run_trial


class Lab:
    """To resume, the search simply starts again, and is handed logged trials while they last."""

    def __init__(self, bench: Bench, catalog: Catalog) -> None:
        self.bench = bench
        self.dlls: dict[Version, Dll] = {}
        self.not_fetched: dict[Version, str] = {}  # for reasons that may pass
        self._catalog = catalog
        self.done: list[tuple[TrialRecord, Measured]] = []
        self._logged: dict[tuple[Version, Version], Iterator[TrialRecord]] = {}

    def attempt(self, runtime: Version, release: Version) -> None:
        oldest = history.series_of(runtime).oldest_directml
        if release < oldest:
            why = f"onnxruntime {runtime} needs DirectML {oldest} or later to make a device"
            return self.not_run(runtime, str(release), why)
        try:
            dll = self.dlls[release] = self.dlls.get(release) or self._catalog.fetch(release)
        except Unavailable as problem:
            if problem.passing:
                self.not_fetched[release] = str(problem)
            return self.not_run(runtime, str(release), f"not to be had: {problem}")
        if (runtime, release) not in self._logged:
            self._logged[runtime, release] = iter(logged_trials(self.bench, runtime, dll))
        if record := next(self._logged[runtime, release], None):
            return self._add(record, from_log=True)
        return self._add(run_trial(self.bench, runtime, dll))

    def not_run(self, runtime: Version, value: str, why: str) -> None:
        self._add(log_not_run(self.bench, runtime, value, why))

    def verdicts(self, runtime: Version) -> dict[Version, list[Verdict]]:
        found: dict[Version, list[Verdict]] = {}
        for trial in self.trials():
            if trial.onnxruntime == str(runtime) and (release := Version.find(trial.value)):
                found.setdefault(release, []).append(Verdict(trial.verdict))
        return found

    def runtime_for(self, release: Version) -> Version:
        space = self.bench.space
        try:
            if not (older := made_for(space, release)):
                where = "in the cache" if space.places.offline else "on the package index"
                raise NoOlderRuntime(f"no onnxruntime for DirectML {release} is {where}")
            if problem := too_new(self.bench.model, older):
                raise NoOlderRuntime(problem)
            space.progress.say(
                f"DirectML {release} raises, perhaps only because onnxruntime is too new for it. "
                f"Stepping back to onnxruntime {older}."
            )
            space.sandboxes.get(older)
        except MachineError as error:
            raise NoOlderRuntime(str(error).splitlines()[0]) from None
        return older

    def trials(self) -> list[Trial]:
        judgements = judge([measured for _, measured in self.done])
        return [
            trial_of(record, measured, judgement, self.bench.adapter_name)
            for (record, measured), judgement in zip(self.done, judgements, strict=True)
        ]

    def _add(self, record: TrialRecord, *, from_log: bool = False) -> None:
        self.done.append((record, self.bench.yardstick.measure(record)))
        line = progress_line(self.trials()[-1])
        self.bench.space.progress.say(f"{line} (from the log)" if from_log else line)
