"""A changed model on its way to being a cure, and the files in which it is tried."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from onnx import ModelProto

from .._application.abilities import Abilities
from .._application.session_options import SessionOptions
from .._env.runtime import limits_of
from .._env.workspace import Workspace
from .._faults.observed import Observation, Observations
from .._faults.rule import Applied
from .._formats.remedy import Remedy, Rewritten
from .._formats.verdict import Verdict
from .._judge.cpu import for_reference
from .._judge.judgement import Judgement
from .._judge.reference import keep_inputs
from .._judge.verdict import Outcome, verdict_on
from .._model import weights
from .._model.convert import converted
from .._model.edit import with_outputs
from .._model.inputs.arrays import Array, Arrays
from .._model.randomness import with_fixed_randomness
from .._model.variants import Variants
from .._trial.case import TestCase, feeds_of
from .._trial.log.cure import EqualityRecord
from .._trial.log.folder import RunFolder
from .._trial.remedies import remedy_between
from .._trial.runner import Runner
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
    equality: Equality = Equality()  # as proved for all changes but the `unproved` ones
    unproved: tuple[Applied, ...] = ()

    @property
    def digest(self) -> str:
        return files.bytes_digest(self.model.SerializeToString())

    @property
    def bare_digest(self) -> str:
        """Return one that does not depend on the comments, from which a kit takes paths."""
        bare = weights.without_comments(self.model)
        bare.doc_string = bare.graph.name = ""
        del bare.metadata_props[:]
        return files.bytes_digest(bare.SerializeToString())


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

    def remedy_for(self, before: Setup) -> Remedy:
        """Return all that this attempt has, and the model as it is under `before` has not."""
        draft = self.draft
        rewrites = (Rewritten(c.rule.fault, c.rule.rewrite.words, c.nodes) for c in draft.changes)
        digest = draft.digest if draft.changes else None
        return replace(
            remedy_between(before, self.setup), rewrites=(*rewrites,), graph_sha256=digest
        )

    @property
    def is_good(self) -> bool:
        return self.judgement.verdict is Verdict.GOOD

    def is_better_than(self, other: "Attempt") -> bool:
        """Tell whether it is good, or at least does not fail in the very way of the other."""
        verdicts = {self.judgement.verdict, other.judgement.verdict}
        return self.is_good or len(verdicts) > 1 or self.judgement.reason != other.judgement.reason

    @property
    def verdict_words(self) -> str:
        verdict = "undecided" if self.judgement.undecided else self.judgement.verdict.value
        return f"{verdict} ({self.judgement.reason})" if self.judgement.reason else verdict

    @property
    def cpu_ops(self) -> list[str]:
        ending = self.outcome.record.ending
        return ending.report.cpu_ops if ending else []

    @property
    def ran_on_the_cpu_alone(self) -> bool:
        ending, judgement = self.outcome.record.ending, self.judgement
        is_open = judgement.verdict is Verdict.UNTESTABLE and not judgement.witnessed
        return is_open and bool(ending and self.cpu_ops and not ending.report.provider_nodes)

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
    session: SessionOptions = field(default_factory=SessionOptions)
    abilities: Abilities = field(default_factory=Abilities)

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
        self,
        draft: Draft,
        setup: Setup,
        *,
        timed: bool = False,
        baseline: Setup | None = None,
        reuse: Setup | None = None,
    ) -> Attempt:
        """Try the draft in a fresh process, or else in the reused worker of `reuse`."""
        file = self._file_of(draft, setup) if draft.changes else None
        case = replace(self.case, file=file, timed=timed, expects_errors=bool(reuse))
        outcome = verdict_on(self.runner, case, setup, baseline=baseline, reuse=reuse)
        return Attempt(draft, setup, outcome, outcome.judgement)

    def _file_of(self, draft: Draft, setup: Setup) -> Path:
        """Write the very bytes that would be published, if the setup can run those as they are."""
        limits = limits_of(self.case.model, setup.runtime)
        if limits or self.case.model.random_nodes:
            model = converted(draft.model, *limits) if limits else draft.model
            return self.variants.file_of(with_fixed_randomness(model), "draft")
        file = self.variants.folder / "draft.onnx"
        file.write_bytes(self.serialised(draft, weights.NAME)[0])
        return file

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
            case.source, tasks, case.model.arithmetic, record.optimisation
        ) as result:
            for run in (run for task in result.ending.report.outputs for run in task):
                yield from ((name, result.array(run[name])) for name in inner & run.keys())
