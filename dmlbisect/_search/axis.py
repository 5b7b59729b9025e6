"""An axis is one thing that a search can vary. This says how its values are named and bounded."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from .._formats.result import Trial
from .._formats.verdict import Verdict
from .._model.inputs.read import Inputs
from .._model.model import Model
from .._trial.setup import Setup
from .._util import Version, listed
from .span import Span

Rule = tuple[object, str, str]  # whether it is broken, the cause, and the advice


@dataclass(frozen=True, kw_only=True)
class SearchFlags:
    """The flags that say which values of an axis to try, and what to look for."""

    good: Version | None = None
    bad: Version | None = None
    span: Span | None = None
    everything: bool = False
    fault: Verdict | None = None


@dataclass(frozen=True)
class Axis(ABC):
    name: str  # as --axis takes it, and results store it
    heading: ClassVar[str]  # what its values are, such as "DirectML"
    has_releases: ClassVar[bool] = False
    varies_dll: ClassVar[bool] = False
    varies_runtime: ClassVar[bool] = False
    varies_gpu: ClassVar[bool] = False
    needs_ends: ClassVar[bool] = False  # whether it can't do without --good and --bad

    @abstractmethod
    def value(self, setup: Setup) -> str:
        """Return the part of `setup` that this axis varies."""

    @property
    def title(self) -> str:
        return self.heading

    def under(self, setup: Setup) -> str:
        """Name the software that is held still while this axis varies."""
        return setup.software

    def label(self, trial: Trial) -> str:
        """Return a trial's value as a table shows it."""
        return trial.value

    def named(self, *trials: Trial) -> str:
        """Return the values of some trials as a sentence has them."""
        return listed(f"{self.title} {self.label(trial)}" for trial in trials)

    def parse_range(self, text: str) -> Span:
        return Span.of_releases(text)

    def rules(self, options: SearchFlags) -> Iterable[Rule]:
        """List the flags that don't go with this axis."""
        return ()

    def check_inputs(self, model: Model, inputs: Inputs) -> None:
        """Raise `InputError` if this axis can't vary for these inputs."""
        return
