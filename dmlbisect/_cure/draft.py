"""A changed model on its way to being a cure, and the files in which it is tried."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from onnx import ModelProto

from .._application.session_options import SessionOptions
from .._env.runtime import limits_of
from .._env.workspace import Workspace
from .._faults.observed import Observation, Observations
from .._faults.rule import Applied
from .._formats.verdict import Verdict
from .._judge.judgement import Judgement
from .._model import weights
from .._model.convert import converted
from .._model.edit import with_outputs
from .._model.inputs.arrays import Array, Arrays
from .._model.randomness import with_fixed_randomness
from .._model.variants import Variants
from .._search.doubts import doubting_all
from .._trial.case import TestCase, feeds_of
from .._trial.compute import keep_inputs
from .._trial.draws import for_reference
from .._trial.log.cure import EqualityRecord
from .._trial.log.folder import RunFolder
from .._trial.log.records import TrialRecord
from .._trial.runner import Outcome, ReferenceSource, Runner
from .._trial.setup import Setup
from .._util import files


@dataclass(frozen=True)
class Equality:
    """What the CPU shows of a changed model beside the original."""

    difference: str = ""  # how they differ; empty if they are equal
    inputs: tuple[str, ...] = ()  # the inputs on which they are equal, in words
    conditions: tuple[str, ...] = ()
    drawn: int = 0  # on how many inputs of their own the rewritten nodes are equal
    untried: tuple[str, ...] = ()  # the rewritten nodes for which no valid input could be drawn
    second_size: tuple[str, Arrays] | None = None  # inputs of other sizes that the model takes

    def logged_as(self, key: str, folder: RunFolder) -> EqualityRecord:
        size = self.second_size and (
            self.second_size[0],
            *keep_inputs(folder, self.second_size[1:]),
        )
        return EqualityRecord(key, **{**vars(self), "second_size": size})

    @classmethod
    def of(cls, record: EqualityRecord, folder: RunFolder) -> "Equality | None":
        """Return what was logged, unless its tensors are gone."""
        words, tensors = record.second_size or ("", {})
        if not folder.has(tensors.values()):
            return None
        size = (words, {n: folder.array(t) for n, t in tensors.items()}) if words else None
        facts = record.difference, record.inputs, record.conditions, record.drawn, record.untried
        return cls(*facts, size)


@dataclass(frozen=True)
class Draft:
    model: ModelProto  # Its large tensors are in the folder of the original's variants.
    changes: tuple[Applied, ...] = ()
    equality: Equality = Equality()

    @property
    def digest(self) -> str:
        return files.bytes_digest(self.model.SerializeToString())


@dataclass(frozen=True)
class Attempt:
    """A draft, and its trial in a fresh process."""

    draft: Draft
    setup: Setup
    outcome: Outcome
    judgement: Judgement
    culprits: tuple[str, ...] = ()  # the nodes that still show a fault, if they were found
    needs: str = ""  # a sentence on what those nodes are, and what a cure would take
    other_size: str = ""  # the second size, if the trial is of that in place of the user's inputs
    also_good_at: str = ""  # a second size, in words

    @property
    def is_good(self) -> bool:
        return self.judgement.verdict is Verdict.GOOD

    @property
    def verdict_words(self) -> str:
        verdict = "undecided" if self.judgement.undecided else self.judgement.verdict.value
        return f"{verdict} ({self.judgement.reason})" if self.judgement.reason else verdict

    @property
    def seconds(self) -> float | None:
        ending = self.outcome.record.ending
        return ending.report.run_seconds if ending else None


@dataclass(frozen=True)
class ModelToCure:
    """The model that is to be cured, with the means to run changed copies of it."""

    space: Workspace
    runner: Runner
    case: TestCase
    source: ReferenceSource
    others: Sequence[TrialRecord] = ()  # a run's trials, which decide a close call
    session: SessionOptions = field(default_factory=SessionOptions)

    @property
    def variants(self) -> Variants:
        return self.space.variants(self.case.model)

    @property
    def unchanged(self) -> Draft:
        return Draft(self.variants.with_comments)

    def serialised(self, draft: Draft, weights_name: str) -> tuple[bytes, bool]:
        """Return the draft's file, and whether it needs a file of weights, as the original does."""
        apart = len(self.case.model.parts) > 1
        return weights.serialised(draft.model, self.variants.folder, weights_name, apart=apart)

    def attempt(
        self, draft: Draft, setup: Setup, *, timed: bool = False, doubting: bool = True
    ) -> Attempt:
        """Try the draft in a fresh process. With `doubting`, a difference gets second opinions."""
        case, limits = self.case, limits_of(self.case.model, setup.runtime)
        tried = self.variants.folder / "draft.onnx" if draft.changes else case.model.path
        if limits or case.model.random_nodes:
            model = converted(draft.model, *limits) if limits else draft.model
            tried = self.variants.file_of(with_fixed_randomness(model), "draft")
        elif draft.changes:
            tried.write_bytes(self.serialised(draft, weights.NAME)[0])
        case = replace(doubting_all(case) if doubting else case, file=tried, timed=timed)
        case = replace(case, marks=("draft", draft.digest, str(timed), str(len(case.warm_up))))
        outcome = self.runner.trial(case, setup)
        judgement = case.reference.judge_beside(self.others, outcome.measurement)
        return Attempt(draft, setup, outcome, judgement)

    def observe(self, model: ModelProto, names: Collection[str]) -> Observations:
        """Return what the CPU computes for the outputs, and for the values `names` of `model`."""
        found: dict[str, list[Observation]] = {}
        for output in self.case.reference.outputs():
            if output.name not in names:
                shape = self.case.folder.tensor(output.expected.tensor).shape
                found.setdefault(output.name, []).append(Observation(0, shape))
        for name, array in self.values(model, names):
            found.setdefault(name, []).append(Observation.of(array))
        return found

    def values(self, model: ModelProto, names: Collection[str]) -> Iterator[tuple[str, Array]]:
        """Yield each of the values `names` that the main graph has, once for each set of inputs."""
        case, record = self.case, self.case.reference.record
        for each in record.inputs:
            yield from ((name, case.folder.array(each[name])) for name in each.keys() & names)
        if not (inner := {name for node in model.graph.node for name in node.output} & {*names}):
            return
        file = self.variants.file_of(for_reference(with_outputs(model, inner)), "observed")
        tasks = [(file, feeds_of(case.folder, record.inputs, 1))]
        with self.runner.run_reference(
            self.source, tasks, case.model.arithmetic, record.optimisation
        ) as result:
            for run in (run for task in result.ending.report.outputs for run in task):
                yield from ((name, result.array(run[name])) for name in inner & run.keys())
