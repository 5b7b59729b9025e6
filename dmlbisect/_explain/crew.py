"""The workers of one explanation. They start side by side, since a start takes seconds."""

from .._core.errors import MachineError
from .._judge.evidence import how_it_failed
from .._run.launcher import python_in
from .._run.standing import StandingWorker
from .._run.workspace import Workspace
from .._worker.protocol import Adapter
from .fault import Fault, Setup


class Crew:
    """`other` has the good DLL, if there is one, and does all work on the CPU.

    The CPU never runs in the process of `bad`: an output that DirectML leaves unwritten could
    there hold the CPU's values by chance.
    """

    def __init__(self, space: Workspace, fault: Fault) -> None:
        self._space, self._fault = space, fault
        self._all: list[StandingWorker] = []
        self._unused: dict[Setup, StandingWorker] = {}
        self.bad, self.other = self._hire(fault.bad), self._hire(fault.good or fault.bad)

    def adapters(self, likely: int) -> list[Adapter]:
        self.bad.warm_up(likely)
        self.other.warm_up(likely)
        with self.other.run([], None, timeout=120) as (ending, _):
            if not ending.report.adapters and ending.report.stage != "done":
                raise MachineError(
                    f"The worker could not list the GPUs: it {how_it_failed(ending)}.\n"
                    "Run `dmlbisect doctor`."
                )
            return ending.report.adapters

    def prepare_fresh(self, adapter: int) -> None:
        for setup in filter(None, (self._fault.bad, self._fault.good)):
            self._unused[setup] = self._hire(setup)
            self._unused[setup].warm_up(adapter)

    def fresh(self, setup: Setup) -> StandingWorker:
        """A process that has run no model of the search."""
        return self._unused.pop(setup, None) or self._hire(setup)

    def close(self) -> None:
        for worker in self._all:
            worker.close()

    def _hire(self, setup: Setup) -> StandingWorker:
        box = self._space.sandboxes.get(setup.runtime)
        python = python_in(self._space, box, setup.dll)
        self._all.append(StandingWorker(self._space, python))
        return self._all[-1]
