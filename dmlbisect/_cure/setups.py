"""Finds the cheapest setup under which a model is good, when no rewrite makes it so."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from .._application.session_options import SHARED
from .._application.settings import settings_for
from .._application.steps import ModelState
from .._env import history
from .._env.providers import DIRECTML
from .._env.releases import find_releases
from .._env.runtime import newest_windowsml, too_new
from .._env.sources.catalog import Catalog
from .._env.sources.source import Unavailable
from .._faults.rewrites.placement import SESSION_ENTRY
from .._trial.installations import oldest_dll
from .._trial.rollout import why_not_shared
from .._trial.setup import Setup
from .._util import DmlBisectError, OutOfTime, Version
from .draft import Attempt
from .loop import RewriteLoop


@dataclass(frozen=True)
class OtherSetups:
    """Tries the setups in the order of what they ask of the user."""

    loop: RewriteLoop
    bad: Attempt
    keeps_runtime: str  # why no other onnxruntime is to be tried, if none is
    note: Callable[[str], object]

    def cheapest(self) -> Attempt | None:
        """Return the first tier's cure. Within a tier, the one with the shortest run wins."""
        tiers: dict[str, Callable[[], Iterator[Attempt]]]
        tiers = {"A lock": self.lock, "Session settings": self._sessions}
        if self.bad.setup.provider == DIRECTML.key:
            tiers |= {"Another onnxruntime": self._other_runtimes, "Other DLLs": self.other_dlls}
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

    def lock(self) -> Iterator[Attempt]:
        own = self.bad.setup
        if own.own.has_threads and not own.own.lock:
            yield self._attempt(replace(own, own=replace(own.own, lock=True)))

    def settings(self, first: str = "") -> Iterator[Attempt]:
        """Try each of the named settings, and the `first` before the others."""
        own = self.bad.setup
        for name, settings, lack in sorted(settings_for(own.runtime), key=lambda w: w[0] != first):
            if not lack and (settings.optimisation or own.provider == DIRECTML.key):
                yield self._attempt(replace(own, settings=name))

    def _sessions(self) -> Iterator[Attempt]:
        own, case = self.bad.setup, self.loop.to_cure.case
        caches = [
            pair
            for pair in ModelState.of(case.model, own.own).pairs
            if pair[0] in case.model.caches
        ]
        if not (own.own.shares_buffers or why_not_shared(case, (*caches,))):
            yield self._attempt(replace(own, own=replace(own.own, buffers=SHARED)))
        yield from self.settings()
        if own.provider == DIRECTML.key and own.runtime >= history.FIRST_WITH_PLACEMENT:
            yield self._placed(self.bad)

    def _other_runtimes(self) -> Iterator[Attempt]:
        own = self.bad.setup
        if self.keeps_runtime:
            self.note(f"No other onnxruntime was tried, since {self.keeps_runtime}.")
            return
        newest = newest_windowsml(self.loop.to_cure.space)
        if newest and newest > own.runtime:
            yield (plain := self._attempt(replace(own, onnxruntime=str(newest), directml=None)))
            if plain.judgement.verdict.is_failure:
                yield self._placed(plain)
        older, model = history.LAST_SAFE_WITH_THREADS, self.loop.to_cure.case.model
        if own.own.has_threads and older < own.runtime and not too_new(model, older):
            yield self._attempt(replace(own, onnxruntime=str(older), directml=None))

    def other_dlls(self, catalog: Catalog | None = None) -> Iterator[Attempt]:
        """Try the DLLs under the user's own runtime, newest first, until one is good."""
        runner, own = self.loop.to_cure.runner, self.bad.setup
        space = self.loop.to_cure.space
        catalog = catalog or find_releases(space, None).catalog
        oldest = max(oldest_dll(own), Version.parse(space.host_facts.oldest_directml or "0"))
        for release in sorted(catalog.versions, reverse=True):
            if release >= oldest and str(release) != own.directml:
                setup = replace(own, directml=str(release))
                try:
                    runner.provide(setup, catalog.fetch(release))
                except Unavailable as problem:
                    self.note(f"DirectML {release} could not be tried: {problem}.")
                    continue
                yield (attempt := self._attempt(setup))
                if attempt.is_good:
                    return

    def _placed(self, bad: Attempt) -> Attempt:
        """Go on with the search for rewrites, in a session that may put nodes on the CPU."""
        if bad.outcome.exhaustion:  # Each candidate could reset the GPU.
            return bad
        return self.loop.cure(replace(bad, setup=replace(bad.setup, config=(SESSION_ENTRY,))))

    def _attempt(self, setup: Setup) -> Attempt:
        if time.monotonic() > self.loop.deadline:
            raise OutOfTime
        to_cure = self.loop.to_cure
        attempt = to_cure.attempt(self.bad.draft, setup, timed=True)
        lock = " and a lock" if setup.own.lock else ""
        to_cure.space.progress.say(f"With {setup}{lock}: {attempt.judgement.verdict.value}")
        return attempt
