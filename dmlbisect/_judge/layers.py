"""Measures a trial layer by layer: each one's own error, its range in fp16, and where it ran."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from onnx import ModelProto, NodeProto

from .._env.providers import DIRECTML
from .._faults.left_on_cpu import does_no_work, left_on_cpu, shown_in_a_run
from .._faults.rule import name_of
from .._formats.verdict import Verdict
from .._model import graph
from .._model.edit import editable
from .._model.model import load
from .._model.ranges import Regions
from .._trial.case import TestCase
from .._trial.feeds import Tasks
from .._trial.log.layers import Layer, LayersRecord
from .._trial.pool import JobResult
from .._trial.reference import RUNS
from .._trial.runner import Runner
from .._trial.setup import Setup
from .._util import files
from .cpu import cpu_for
from .expectation import ValueAt, Values, values_of
from .logged import METHOD, LoggedExpectation
from .outputs import stages_of
from .overflow import ends_of
from .quick import error_and_allowance, is_close
from .stages import Stages, exposing
from .verdict import Outcome
from .weigh import Found


def layers_in(runner: Runner, case: TestCase, outcome: Outcome) -> LayersRecord | None:
    """Measure a logged trial that gave outputs, unless the log has its layers already."""
    trial, verdicts = outcome.record, outcome.judgement.outputs
    key = files.text_digest(METHOD, trial.key, case.reference.record.key)
    if logged := case.folder.last(LayersRecord, key):
        return logged
    if outcome.replayed and case.folder.last_answer():
        return None  # A run that had finished needs no GPU when it is asked again.
    wrong = [o.number for o in case.reference.outputs() if verdicts.get(o.label) is Verdict.WRONG]
    number = min(wrong, default=0)
    with runner.space.progress.working("Measuring each layer"):
        layers = _measured(runner, case, outcome, number)
    case.folder.append(record := LayersRecord(key, str(trial.setup), number, layers, bool(wrong)))
    return record


def _measured(runner: Runner, case: TestCase, outcome: Outcome, number: int) -> tuple[Layer, ...]:
    run = _NamingRun(runner, case, outcome.record.setup)
    with cpu_for(runner, case) as cpu:
        whole = LoggedExpectation(cpu, case)
        found = stages_of(whole, _outputs(case, outcome), exposing(cpu, run.model, run), number)
        if not found:
            return ()
        ends = ends_of(runner, case) if case.model.arithmetic.is_half else {}
        on_cpu = run.on_cpu | _left_on_cpu(whole.model, outcome)
        return (*_layers(*found, Regions(whole.model, ends), on_cpu),)


def _outputs(case: TestCase, outcome: Outcome) -> Values:
    assert outcome.record.ending
    firsts, path_of = outcome.record.ending.report.outputs[0][::RUNS], case.folder.tensor_path
    runs = [{name: path_of(tensor) for name, tensor in each.items()} for each in firsts]
    return values_of(range(len(runs)), runs)


@dataclass
class _NamingRun:
    """Runs the model with a number for each node's name, which onnxruntime's profile then has."""

    runner: Runner
    case: TestCase
    setup: Setup
    on_cpu: set[str] = field(default_factory=set)  # by the nodes' own names
    _names: list[str] = field(default_factory=list)

    def model(self) -> ModelProto:
        space = self.runner.space
        ((file, _),) = self.case.tasks(space, self.setup)
        is_own = file == self.case.model.path
        model = editable(space.variants(self.case.model).original if is_own else load(file))
        self._names = [*map(name_of, model.graph.node)]
        for position, node in enumerate(model.graph.node):
            node.name = f"dmlbisect/node/{position}/"
        return model

    @contextmanager
    def __call__(self, tasks: Tasks) -> Iterator[JobResult]:
        how = {"reuse": True, "once": True, "names_nodes": True}
        with self.runner.execute(self.setup, tasks, self.case.timeout, **how) as result:
            numbers = re.findall(r"dmlbisect/node/(\d+)/", " ".join(result.ending.report.cpu_names))
            self.on_cpu = {self._names[int(each)] for each in numbers}
            yield result


def _left_on_cpu(model: ModelProto, outcome: Outcome) -> set[str]:
    """The profile has no name for a node that the CPU fused, or that is in a subgraph."""
    setup, ending = outcome.record.setup, outcome.record.ending
    if not (ending and ending.report.cpu_ops and setup.provider == DIRECTML.key):
        return set()
    left = shown_in_a_run(left_on_cpu(model, setup.runtime), ending.report.cpu_ops)
    return {name for names in left.values() for name in names}


def _layers(
    stages: Stages, found: Found, regions: Regions, on_cpu: Collection[str]
) -> Iterator[Layer]:
    cuts, expected, names = stages.cuts, stages.expectation.values, {*stages.names}
    order = {name: position for position, name in enumerate(cuts.makers)}
    values = sorted((v for v in expected if v.name in order), key=lambda v: order[v.name])
    draws = _draws(stages, values)
    for value in values:
        own = sorted(filter(cuts.is_data, cuts.stage(value.name, names)), key=order.__getitem__)
        nodes = [*{id(node): node for node in map(cuts.makers.__getitem__, own)}.values()]
        actual, closeness = stages.exposed.get(value), stages.closeness_of(value.name)
        peaks = [peak for name in own if (peak := regions.largest_in(name)) is not None]
        yield Layer(
            name_of(cuts.makers[value.name]),
            tuple(node.op_type for node in nodes),
            found[value].zone if value in found else None,
            *error_and_allowance(actual, expected[value], closeness, draws.get(value)),
            max(peaks, default=None),
            _operators_among(nodes, on_cpu),
        )


def _draws(stages: Stages, values: Sequence[ValueAt]) -> Values:
    """As in a verdict, only a stage that is no close match has its rounding drawn."""
    expected = stages.expectation.values
    off = [
        value
        for value in values
        if not is_close(stages.exposed.get(value), expected[value], stages.closeness_of(value.name))
    ]
    return stages.expectation.only(off).draw if off else {}


def _operators_among(nodes: Sequence[NodeProto], names: Collection[str]) -> tuple[str, ...]:
    working = (node for node in graph.nested(nodes) if not does_no_work(node.op_type))
    return tuple(node.op_type for node in working if name_of(node) in names)
