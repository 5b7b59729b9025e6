"""The workers of one explanation. They start side by side, since a start takes seconds."""

from ..._env.providers import DIRECTML
from ..._env.workspace import Workspace
from ..._search.reduce.fault import Fault
from ..._trial.adapter import devices_of
from ..._trial.compute import Source
from ..._trial.kit import Kit
from ..._trial.log.records import ReferenceRecord
from ..._trial.pool import adapters_seen_by, python_in
from ..._trial.standing import StandingWorker
from ..._trial.worker.protocol import Adapter
from ..._util.version import Version


class Crew:
    """`cpu` has the onnxruntime of the run's reference, since an older one's CPU may be wrong.

    The CPU never runs in the process of a bad setup: an output that DirectML leaves unwritten
    could there hold the CPU's values by chance.
    """

    def __init__(self, space: Workspace, fault: Fault, reference: ReferenceRecord) -> None:
        self._space, self._reference = space, reference
        self._all: list[StandingWorker] = []
        self._unused: dict[Kit, StandingWorker] = {}
        self._standing = [self._warm(kit) for kit in fault.kits]
        self.bad, runtime = self._standing[0], Version.parse(reference.onnxruntime)
        if fault.good and fault.good.runtime == runtime:
            self.cpu = self._standing[-1]
        else:
            self.cpu = StandingWorker(space, python_in(space, space.sandboxes.get(runtime)))
            self._all.append(self.cpu)

    def standing(self, fault: Fault, kit: Kit) -> StandingWorker:
        return self._standing[fault.kits.index(kit)]

    def source(self, fault: Fault) -> Source:
        """Return what computes the reference of a candidate."""
        if self._reference.directml and (good := fault.good):
            return Source(self.standing(fault, good).run, good.runtime, good)
        return Source(self.cpu.run, Version.parse(self._reference.onnxruntime))

    def adapters(self) -> list[Adapter]:
        provider = self._space.provider
        return adapters_seen_by(self.cpu.run) if provider is DIRECTML else devices_of(provider)

    def prepare_fresh(self, fault: Fault) -> None:
        self._unused = {kit: self._warm(kit) for kit in fault.kits}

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
