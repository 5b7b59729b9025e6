"""Finds the cheapest remedy beside the file, when no rewrite alone makes a model good."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from .._application.steps import ModelState
from .._env import history
from .._env.providers import DIRECTML
from .._env.releases import find_releases
from .._env.runtime import newest_windowsml, too_new
from .._env.sources.catalog import Catalog
from .._env.sources.source import Unavailable
from .._faults.rewrites.placement import SESSION_ENTRY
from .._formats.remedy import Remedy
from .._formats.verdict import Verdict
from .._judge.rollout import why_not_shared
from .._trial.installations import oldest_dll
from .._trial.remedies import options_of, settings_for, with_remedy
from .._trial.setup import Setup
from .._util import DmlBisectError, OutOfTime, Version
from .._worker.feeds import GRAPH_CAPTURE
from .._worker.protocol import Adapter
from .draft import Attempt
from .loop import RewriteLoop


@dataclass(frozen=True)
class RemedySearch:
    """Tries remedies on the `bad` attempt, in the order of what they ask of the user."""

    loop: RewriteLoop
    bad: Attempt
    keeps_runtime: str = ""  # why no other onnxruntime is to be tried, if none is
    note: Callable[[str], object] = lambda text: None
    adapters: Sequence[Adapter] = ()  # the GPUs that a remedy may name
    baseline: Setup | None = None  # against which each trial is timed, if slowness is the fault

    def cheapest(self) -> Attempt | None:
        """Return the first tier's cure. Within a tier, the one with the shortest run wins."""
        tiers: dict[str, Callable[[], Iterator[Attempt]]]
        tiers = {"A lock": self._with_a_lock, "Session settings": self._in_other_sessions}
        if self.bad.setup.provider == DIRECTML.key:
            tiers |= {"Another onnxruntime": self._on_other_runtimes, "Other DLLs": self._on_dlls}
        for name, tier in tiers.items():
            try:
                good = [attempt for attempt in tier() if attempt.is_good]
            except (DmlBisectError, Unavailable) as problem:
                self.note(f"{name} could not be tried: {str(problem).splitlines()[0]}")
                continue
            except OutOfTime:
                self.loop.ran_out_of_time = True
                return None
            if good:
                return min(good, key=lambda attempt: attempt.seconds or math.inf)
        return None

    def tried(self, remedies: Iterable[Remedy]) -> Iterator[tuple[Remedy, Attempt]]:
        """Try one remedy after another, of those that the application can apply."""
        to_cure = self.loop.to_cure
        for remedy in (each for each in remedies if to_cure.abilities.allow(options_of(each))):
            if time.monotonic() > self.loop.deadline:
                raise OutOfTime
            setup = with_remedy(self.bad.setup, remedy, self.adapters)
            attempt = self._sifted(setup) or to_cure.attempt(
                self.bad.draft, setup, timed=True, baseline=self.baseline
            )
            to_cure.space.progress.say(f"With {remedy}: {attempt.judgement.verdict.value}")
            yield remedy, attempt

    def locks(self) -> list[Remedy]:
        own = self.bad.setup.own
        return [Remedy(lock=True)] if own.has_threads and not own.lock else []

    def settings(self) -> list[Remedy]:
        """Return those that the runtime knows."""
        return [remedy for remedy, lack in settings_for(self.bad.setup).items() if not lack]

    def dlls(self, catalog: Catalog) -> Iterator[Remedy]:
        """Fetch each other DLL that the user's own runtime can drive, newest first."""
        to_cure, own = self.loop.to_cure, self.bad.setup
        on_this_host = Version.parse(to_cure.space.host_facts.oldest_directml or "0")
        for release in sorted(catalog.versions, reverse=True):
            if release < max(oldest_dll(own), on_this_host) or str(release) == own.directml:
                continue
            remedy = Remedy(directml=str(release))
            try:
                to_cure.runner.provide(with_remedy(own, remedy), catalog.fetch(release))
            except Unavailable as problem:
                self.note(f"DirectML {release} could not be tried: {problem}.")
                continue
            yield remedy

    def _sifted(self, setup: Setup) -> Attempt | None:
        """Return a trial in a reused worker if it fails there, which spares a fresh process."""
        bad = self.bad
        is_mild = bad.judgement.verdict in (Verdict.WRONG, Verdict.ERROR, Verdict.SLOW)
        is_plain = is_mild and not (bad.outcome.exhaustion or setup.own.has_repeats)
        if not is_plain or setup.process != bad.setup.process:
            return None
        attempt = self.loop.to_cure.attempt(
            bad.draft, setup, baseline=self.baseline, reuse=bad.setup
        )
        return attempt if attempt.judgement.verdict.is_failure else None

    def _attempts(self, remedies: Iterable[Remedy]) -> Iterator[Attempt]:
        return (attempt for _, attempt in self.tried(remedies))

    def _with_a_lock(self) -> Iterator[Attempt]:
        return self._attempts(self.locks())

    def _in_other_sessions(self) -> Iterator[Attempt]:
        own, case = self.bad.setup, self.loop.to_cure.case
        pairs = ModelState.of(case.model, own.own).pairs
        caches = tuple(pair for pair in pairs if pair[0] in case.model.caches)
        if not (own.own.shares_buffers or why_not_shared(case, caches)):
            yield from self._attempts([Remedy(shares_buffers=True)])
        if own.own.captures_graph:
            yield from self._attempts([Remedy(entries=((GRAPH_CAPTURE, "0"),))])
        yield from self._attempts(self.settings())
        if own.provider == DIRECTML.key and own.runtime >= history.FIRST_WITH_PLACEMENT:
            yield self._placed(self.bad)

    def _on_other_runtimes(self) -> Iterator[Attempt]:
        own, to_cure = self.bad.setup, self.loop.to_cure
        if self.keeps_runtime:
            self.note(f"No other onnxruntime was tried, since {self.keeps_runtime}.")
            return
        newest, older = newest_windowsml(to_cure.space), history.LAST_SAFE_WITH_THREADS
        if newest and newest > own.runtime:
            (plain,) = self._attempts([Remedy(onnxruntime=str(newest))])
            yield plain
            if plain.judgement.verdict.is_failure:
                yield self._placed(plain)
        if own.own.has_threads and older < own.runtime and not too_new(to_cure.case.model, older):
            yield from self._attempts([Remedy(onnxruntime=str(older))])

    def _on_dlls(self) -> Iterator[Attempt]:
        catalog = find_releases(self.loop.to_cure.space, None).catalog
        for attempt in self._attempts(self.dlls(catalog)):
            yield attempt
            if attempt.is_good:
                return
        self.loop.has_tried_dlls = True

    def _placed(self, bad: Attempt) -> Attempt:
        """Go on with the search for rewrites, in a session that may put nodes on the CPU."""
        could_reset_the_gpu = bad.outcome.exhaustion
        if could_reset_the_gpu or not self.loop.to_cure.abilities.entries:
            return bad
        setup = with_remedy(bad.setup, Remedy(entries=(SESSION_ENTRY,)))
        return self.loop.cure(replace(bad, setup=setup))
