"""The workers of one explanation. They start side by side, since a start takes seconds."""

from .._core.providers import DIRECTML
from .._run.adapter import devices_of
from .._run.kit import Kit
from .._run.launcher import adapters_seen_by
from .._run.standing import StandingWorker
from .._run.workspace import Workspace
from .._worker.protocol import Adapter
from .fault import Fault


class Crew:
    """`other` has the good setup, if there is one, and does all work on the CPU.

    The CPU never runs in the process of `bad`: an output that DirectML leaves unwritten could
    there hold the CPU's values by chance.
    """

    def __init__(self, space: Workspace, fault: Fault) -> None:
        self._space = space
        self._all: list[StandingWorker] = []
        self._unused: dict[Kit, StandingWorker] = {}
        self.bad, self.other = self._warm(fault.bad), self._warm(fault.good or fault.bad)

    def adapters(self) -> list[Adapter]:
        provider = self._space.provider
        return adapters_seen_by(self.other.run) if provider is DIRECTML else devices_of(provider)

    def prepare_fresh(self, fault: Fault) -> None:
        self._unused = {kit: self._warm(kit) for kit in filter(None, (fault.bad, fault.good))}

    def fresh(self, kit: Kit) -> StandingWorker:
        """A process that has run no model of the search."""
        return self._unused.pop(kit, None) or self._hire(kit)

    def close(self) -> None:
        for worker in self._all:
            worker.close()

    def _warm(self, kit: Kit) -> StandingWorker:
        worker = self._hire(kit)
        worker.warm_up(kit.setup.adapter.index, kit.settings.backend)
        return worker

    def _hire(self, kit: Kit) -> StandingWorker:
        self._all.append(StandingWorker(self._space, kit.python(self._space)))
        return self._all[-1]
