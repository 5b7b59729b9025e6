"""Follows up the failures that a kit has found: settings, other DLLs, guilty nodes and a cure."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click

from .._cure.draft import Attempt, ModelToCure
from .._cure.loop import RewriteLoop
from .._cure.remedies import RemedySearch
from .._cure.search import CureSearch
from .._env.sources.catalog import Catalog, loose
from .._env.sources.choice import gather
from .._env.sources.nuget import PUBLIC_FEED
from .._env.sources.source import Unavailable
from .._faults.catalogue import fault_named, is_catalogued
from .._formats.kit import Carried, KitCure, KitNode, ModelFinding, Tried
from .._formats.remedy import Remedy
from .._judge.verdict import verdict_on
from .._search.foreseen import faults_under
from .._search.testbed import Testbed
from .._search.warp import opinion_of_warp
from .._trial.adapter import warp_among
from .._util import DmlBisectError, OutOfTime, TooManyResets
from .layout import DLLS
from .manifest import Manifest
from .record import ResultFile

_SECONDS_TO_ANSWER = 20
_MOST_GUILTY = 200
_QUESTION = (
    "\nMay the check download other versions of Microsoft's DirectML from nuget.org, and try those?"
    f"\nThat is up to 200 MB. Press Y for yes. In {_SECONDS_TO_ANSWER} s it goes on "
    "without."
)
_KEPT = "a kit holds only one"


@dataclass
class Failure:
    bed: Testbed
    to_cure: ModelToCure
    attempt: Attempt
    finding: ModelFinding
    carried: str | None  # a cured model in the kit

    @property
    def where(self) -> str:
        return f"{self.finding.model} on {self.attempt.setup.adapter.name}"

    @property
    def has_run(self) -> bool:
        """A DLL that is too old makes no device, whatever the model and the settings."""
        return self.attempt.outcome.record.ending is not None

    @property
    def has_remedy(self) -> bool:
        tried: list[Tried | Carried] = [*self.finding.tried, *filter(None, [self.finding.carried])]
        return any(each.verdict == "good" for each in tried)


def follow_up(
    failures: Sequence[Failure], home: Path, manifest: Manifest, record: ResultFile, *, quiet: bool
) -> None:
    """Take each step for all failures before the next, so that the cheap ones come first."""
    steps = _Steps(record, time.monotonic() + manifest.budget)
    running = [failure for failure in failures if failure.has_run]
    for failure in running:
        steps.try_carried(failure, home)
        if not (manifest.is_inside and failure.has_remedy):
            steps.try_settings(failure)
    if quiet:
        return
    if left := [failure for failure in failures if not failure.has_remedy]:
        asked = time.monotonic()
        catalog = _other_dlls(left[0], home)
        steps.deadline += time.monotonic() - asked
        for failure in left if catalog.versions else ():
            steps.try_dlls(failure, catalog)
    for failure in sorted(running, key=lambda each: each.has_remedy):
        steps.find_cure(failure, manifest.catalogue)
    for failure in running:
        steps.ask_warp(failure)


@dataclass
class _Steps:
    record: ResultFile
    deadline: float

    def try_settings(self, failure: Failure) -> None:
        with self._step(failure, "trying other settings for") as search:
            self._try(failure, search, [*search.locks(), *search.settings()])

    def try_carried(self, failure: Failure, home: Path) -> None:
        if not failure.carried:
            return
        with self._step(failure, "trying the cured model for"):
            case = replace(failure.to_cure.case, file=home / failure.carried)
            verdict = verdict_on(failure.bed.runner, case, failure.attempt.setup).judgement.verdict
            carried = Carried(verdict.value, failure.carried, case.changes)
            self._put(failure, carried=carried)

    def ask_warp(self, failure: Failure) -> None:
        if warp_among(failure.bed.adapters) and time.monotonic() < self.deadline:
            with self._step(failure, "asking Windows' software device about"):
                if words := opinion_of_warp(failure.bed, failure.attempt.setup):
                    self._note(failure, words)

    def try_dlls(self, failure: Failure, catalog: Catalog) -> None:
        with self._step(failure, "trying other versions of DirectML for") as search:
            self._try(failure, search, search.dlls(catalog))

    def find_cure(self, failure: Failure, has_catalogue: bool) -> None:
        to_cure, setup = failure.to_cure, failure.attempt.setup
        if failure.attempt.outcome.failed_in_repeats:  # No node is guilty of that.
            return
        with self._step(failure, "looking for the cause in"):
            faults = faults_under(to_cure.runner, setup) if has_catalogue else []
            to_cure.runner.rewind(to_cure.case.folder)
            search = CureSearch(to_cure, setup, faults, _KEPT, lambda _: None, tries_setups=False)
            search.run(self.deadline)
            after = search.after
            is_cured = after.is_good and after.draft.changes and after.setup == setup
            known = _known_guilty(after, failure.finding.verdict) if is_cured else {}
            guilty = [KitNode(*each) for each in (search.guilty or known).items()][:_MOST_GUILTY]
            remedy = replace(after.remedy_for(setup), graph_sha256=after.draft.bare_digest)
            self._put(
                failure,
                guilty=(*guilty,),
                cure=KitCure.of(remedy) if is_cured else None,
            )
            if search.good_size:
                self._note(failure, f"It is good at a smaller size, {search.good_size}.")
            if search.ran_out_of_time and not is_cured:
                self._note(failure, "The search for a cure was ended early.")

    @contextmanager
    def _step(self, failure: Failure, doing: str) -> Iterator[RemedySearch]:
        """Say what is done, keep it to the budget, and record why it ended early, if it does."""
        self.record.begin(f"{doing} {failure.where}")
        loop = RewriteLoop(failure.to_cure, [], self.deadline)
        try:
            with failure.to_cure.runner.until(self.deadline):
                yield RemedySearch(
                    loop, failure.attempt, _KEPT, lambda text: self._note(failure, text)
                )
        except TooManyResets:
            self._note(failure, "The GPU was reset several times, so nothing more was tried on it.")
        except OutOfTime:
            self._note(failure, "The time was used up before all was tried.")
        except DmlBisectError as error:
            self._note(failure, str(error).partition("\n")[0])

    def _try(self, failure: Failure, search: RemedySearch, remedies: Iterable[Remedy]) -> None:
        """Record the verdict with each remedy, up to the first that is good."""
        for remedy, attempt in search.tried(remedies):
            tried = Tried.of(remedy, attempt.judgement.verdict.value)
            self._put(failure, tried=(*failure.finding.tried, tried))
            if attempt.is_good:
                return

    def _note(self, failure: Failure, text: str) -> None:
        notes = dict.fromkeys([*failure.finding.notes, text])
        self._put(failure, notes=(*notes,)[:50])

    def _put(self, failure: Failure, **changes: Any) -> None:
        failure.finding = replace(failure.finding, **changes)
        self.record.put(failure.attempt.setup.adapter, failure.finding)


def _known_guilty(cure: Attempt, verdict: str) -> dict[str, str]:
    """Return the rewritten nodes of the known faults that have the effect which was seen."""
    known = [change for change in cure.draft.changes if is_catalogued(change.rule.fault)]
    return {
        name: place.node.op_type
        for change in known
        if fault_named(change.rule.fault).effect == verdict
        for name, place in zip(change.nodes, change.places, strict=False)
    }


def _other_dlls(failure: Failure, home: Path) -> Catalog:
    """Return the packed DLLs, and NuGet's if there is no other and the customer agrees."""
    space, setup = failure.bed.space, failure.attempt.setup
    packed = [*home.glob(f"{DLLS}/*/DirectML.dll"), space.sandboxes.get(setup.runtime).own_dll]
    every = (loose(file, "the kit") for file in packed if file.is_file())
    offers = [offer for offer in every if str(offer.version) != setup.directml]
    if not offers and _agrees():
        with suppress(DmlBisectError, Unavailable):
            online = replace(space.uv, offline=False)
            offers = gather((PUBLIC_FEED,), space.http, online, space.store, space.progress)
    return Catalog(offers, space.store, space.scratch, space.progress)


def _agrees() -> bool:
    """Ask at a console, and take it as no if nobody answers."""
    if sys.platform == "win32" and sys.stdin.isatty() and sys.stdout.isatty():
        import msvcrt

        click.echo(_QUESTION)
        end = time.monotonic() + _SECONDS_TO_ANSWER
        while time.monotonic() < end and not msvcrt.kbhit():
            time.sleep(0.1)
        return bool(msvcrt.kbhit()) and msvcrt.getwch().lower() == "y"
    return False
