"""A model on the user's machine, ready to be tried under any setup."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from .._application.abilities import Abilities, abilities_of
from .._application.session_file import order_of
from .._env.providers import DIRECTML
from .._env.releases import Releases
from .._env.sandbox.installed import Installed
from .._env.sources.catalog import loose
from .._env.workspace import Workspace
from .._formats.result import Trial
from .._formats.scan import KnownMatch
from .._judge.judgement import Judgement
from .._judge.verdict import Outcome
from .._model.inputs.read import Inputs
from .._trial.case import TestCase
from .._trial.log.records import ReferenceRecord
from .._trial.program import ProgramCase
from .._trial.runner import Runner
from .._trial.setup import Setup
from .._util import MachineError, Version, listed_briefly
from .._worker.protocol import Adapter
from .axis import Axis
from .inputs import guessed_sizes
from .options import RunOptions
from .trials import trial_of

if TYPE_CHECKING:
    from typing_extensions import Self

UNSEEN_GPU = "a GPU of the command's own choice"


@dataclass(frozen=True)
class Testbed:
    options: RunOptions
    space: Workspace
    runner: Runner
    case: TestCase | ProgramCase
    inputs: Inputs
    known: Sequence[KnownMatch]  # These may choose the order of trials, and never a verdict.
    releases: Releases
    installed: Installed | None
    adapters: list[Adapter]
    home: Setup  # the user's own setup, but for the DLL
    axis: Axis  # along which trials are named, and compared with each other

    @property
    def model_case(self) -> TestCase:
        assert isinstance(self.case, TestCase)
        return self.case

    @property
    def reference(self) -> ReferenceRecord | None:
        """Return None if the trials run the user's own program."""
        return self.case.reference.record if isinstance(self.case, TestCase) else None

    @property
    def is_native(self) -> bool:
        return bool(self.installed and self.installed.is_native)

    @property
    def language(self) -> str | None:
        """Return that of the application, if it was recorded or named."""
        captured, places = self.options.captured, self.options.places
        if captured and captured.recorded:
            return captured.recorded.language
        is_named = places.python or places.app_dir
        return self.installed.language if self.installed and is_named else None

    @property
    def abilities(self) -> Abilities:
        """With no recording, the developer is free to add the provider by its name."""
        recorded = self.options.captured.recorded if self.options.captured else None
        by_name = not recorded or recorded.added == "by name"
        return abilities_of(self.language, Version.find(self.home.loaded_release), by_name=by_name)

    @property
    def size_words(self) -> str:
        """Return the end of a failure's reason, which names the sizes if they were guessed."""
        sizes = guessed_sizes(self.model_case.model, self.inputs)
        return f", at the generated size {listed_briefly(sizes)}" if sizes else ""

    def described(self, outcome: Outcome, other_error: bool = False) -> Trial:
        trial = trial_of(outcome, self.axis, self.space.host_facts, other_error)
        if (
            self.reference
            and outcome.judgement.verdict.is_failure
            and outcome.record.setup.size is None
        ):
            trial = replace(trial, reason=trial.reason + self.size_words)
        unseen = replace(trial, adapter=UNSEEN_GPU, vendor=None, driver="unknown")
        return trial if self.reference else unseen

    def require_fetched(self, outcomes: Sequence[Outcome]) -> None:
        """Raise if nothing ran, and a download failed."""
        missing = self.runner.not_fetched
        if missing and not any(outcome.record.ending for outcome in outcomes):
            what, why = next(iter(missing.items()))
            raise MachineError(
                f"{what} could not be fetched, and nothing else could be tried: {why}.\n"
                "Check the network and run the same command again, or name another --source."
            )

    def together(self, judgements: Iterable[Judgement]) -> "Self | None":
        """Return this with the program's other models, if a replay without them showed nothing."""
        if self.home.own.together or not any(each.witnessed for each in judgements):
            return None
        if not ((witness := (case := self.model_case).witness) and order_of(case.model.path)):
            return None
        self.space.progress.say(f"{case.model.path.name} is right alone. Adding the other models.")
        session = replace(self.home.own, together=True)
        witness = replace(witness, options=replace(witness.options, together=True))
        return replace(
            self,
            options=replace(self.options, session=session),
            home=replace(self.home, own=session),
            case=replace(case, witness=witness),
        )

    def named_dll(self) -> str | None:
        return _named_dll(self.options, self.releases)

    def held(self) -> Setup:
        return held_setup(self.space, self.options, self.releases, self.home)

    def offer_dll_of(self, wheel: Version) -> Version:
        return _offer_dll_of(self.space, self.releases, wheel)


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
