"""A model with its inputs and its reference, ready for trials."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from .._application.session_options import Pairs
from .._env.runtime import limits_of
from .._env.workspace import Workspace
from .._formats.verdict import Verdict
from .._model.model import Model
from .._util import Version, files
from .evidence import Ending, examine
from .feeds import Feed, StepFeed, Tasks, repeated
from .log.folder import RunFolder
from .log.records import InputTensors, TrialRecord
from .reference import RUNS, Reference
from .setup import ReferenceSource, Setup
from .timing import judge_timing
from .witness import Witness


@dataclass(frozen=True)
class TestCase:
    __test__ = False  # This keeps pytest from collecting the class.

    model: Model
    reference: Reference
    source: ReferenceSource  # what computed the reference, and so computes all else for the judge
    time_limit: float | None = None  # as given by --timeout
    file: Path | None = None  # a changed model that is loaded in place of `model`
    timed: bool = False  # whether a trial also measures the time of one run
    expects_errors: bool = False  # whether a reused worker is kept after an error
    warm_up: Sequence[Feed] = ()  # inputs that a session runs first, and that are not judged
    witness: Witness | None = None

    @property
    def folder(self) -> RunFolder:
        return self.reference.folder

    @property
    def timeout(self) -> float:
        """Return a trial's limit, with room for a first run on a GPU to compile its shaders."""
        return self.time_limit or round(120 + 30 * self.reference.record.seconds)

    @property
    def feeds(self) -> list[Feed]:
        record = self.reference.record
        return [*self.warm_up, *feeds_of(self.folder, record.inputs, RUNS, record.carry)]

    @cached_property
    def changes(self) -> str:
        """Return what tells the logged work on `file` from that on the model."""
        return files.digest(self.file) if self.file else ""

    def with_first_set(self) -> "TestCase":
        """Return the case without its later sets of inputs."""
        record = self.reference.record
        key = files.text_digest(record.key, "first set")
        first = replace(record, key=key, inputs=record.inputs[:1], outputs=record.outputs[:1])
        return replace(self, reference=replace(self.reference, record=first))

    def tasks(self, space: Workspace, setup: Setup) -> Tasks:
        limits = limits_of(self.model, Version.find(setup.onnxruntime))
        return [(self.file or space.variants(self.model).for_trial(limits), self.feeds)]

    def key_parts(self, setup: str | None, baseline: str | None, host: str) -> list[object]:
        fixed = ["fixed random values"] if self.model.random_nodes else []
        record = self.reference.record
        marks = self.changes, self.timed and "timed", self.warm_up and "after a warm-up"
        later = [*fixed, *record.carry, *filter(None, marks)]
        return [self.model.sha256, record.inputs, setup, baseline, host, *later]

    def replayable(self, key: str, setup: Setup, session_timeout: float) -> list[TrialRecord]:
        """Return the logged trials that still hold. An untestable one is worth another try."""

        def holds(record: TrialRecord, ending: Ending) -> bool:
            failure, timing = examine(ending, setup, record.dll_sha256), record.timing
            if failure and failure[0] is Verdict.HANG:
                in_session = ending.report.stage == "session"
                return ending.timeout >= (session_timeout if in_session else self.timeout)
            if self.time_limit and self.time_limit < ending.timeout:
                return False  # It may have needed more time than is now allowed.
            if failure:
                return failure[0].is_failure
            clear = not timing or judge_timing(timing)[0] is not Verdict.UNTESTABLE
            runs = [*ending.report.outputs[0], *(each.outputs for each in ending.report.variants)]
            tensors = [tensor for run in runs for tensor in run.values()]
            return clear and self.folder.has(tensors)

        return [
            replace(record, setup=setup)
            for record in self.folder.records
            if isinstance(record, TrialRecord) and record.key == key
            if record.ending and holds(record, record.ending)
        ]

    def judged_part(self, ending: Ending) -> Ending:
        """Return a trial's ending without the outputs of the warm-up."""
        report, start = ending.report, len(self.warm_up)
        outputs = [runs[start:] for runs in report.outputs]
        variants = [replace(v, feed=v.feed - start) for v in report.variants if v.feed >= start]
        return replace(ending, report=replace(report, outputs=outputs, variants=variants))

    def require_valid(self, record: TrialRecord) -> None:
        self.model.require_unchanged()


def feeds_of(folder: RunFolder, inputs: InputTensors, times: int, carry: Pairs = ()) -> list[Feed]:
    """Return the files of each set of inputs, so many times in a row. With `carry`, as steps."""
    sets = [{name: folder.tensor_path(tensor) for name, tensor in each.items()} for each in inputs]
    return repeated((StepFeed(feed, carry) if carry else feed for feed in sets), times)
