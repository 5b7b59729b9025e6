"""The outputs that a trial is compared with."""

from collections.abc import Iterator
from dataclasses import dataclass

from .._formats.difference import Tolerance
from .evidence import Ending
from .log.folder import RunFolder
from .log.records import Expected, ReferenceRecord

RUNS = 2  # Some faults show only when a session runs again.


@dataclass(frozen=True)
class Output:
    """One output, for one set of inputs."""

    number: int  # the position of the set
    name: str
    label: str
    expected: Expected

    def tensors(self, ending: Ending) -> list[str | None]:
        """Return the distinct tensors that a trial's runs gave for this output, in their order."""
        report = ending.report
        plain = report.outputs[0][self.number * RUNS : (self.number + 1) * RUNS]
        later = [each.outputs for each in report.variants if each.feed // RUNS == self.number]
        return list(dict.fromkeys(run.get(self.name) for run in (*plain, *later)))


@dataclass(frozen=True)
class Reference:
    folder: RunFolder
    record: ReferenceRecord
    tolerance: Tolerance | None

    def outputs(self) -> Iterator[Output]:
        for number, outputs in enumerate(self.record.outputs):
            which = f" with inputs {number + 1}" if len(self.record.outputs) > 1 else ""
            for name, expected in outputs.items():
                yield Output(number, name, f"output {name!r}{which}", expected)
