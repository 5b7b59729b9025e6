"""The known faults of a model, which may choose inputs and the order of trials, never a verdict."""

from collections.abc import Sequence
from contextlib import suppress

from onnx import ModelProto

from .._application.session_options import SessionOptions
from .._env.providers import DIRECTML
from .._env.sources.source import Unavailable
from .._faults import released
from .._faults.catalogue import faults_of
from .._faults.fault import KnownFault
from .._faults.foresee import Foreseen, foresee, graph_to_scan, refusing_corrupt
from .._faults.left_on_cpu import as_listed, left_on_cpu, shown_in_a_run
from .._faults.reach import Reaching
from .._formats.scan import OnCpu
from .._formats.verdict import Verdict
from .._judge.verdict import Outcome
from .._model.edit import with_input_shapes
from .._model.model import Model
from .._trial.case import TestCase
from .._trial.runner import Runner
from .._trial.setup import Setup
from .._util import InputError

RELEASE_FAULT = f"This matches the known fault {released.ID}: {released.SENTENCE} {released.CURE}"


def follows_release(outcome: Outcome) -> bool:
    """Tell whether a trial crashed in a run, after the newest session had been released."""
    ending, own = outcome.record.ending, outcome.record.setup.own
    is_in_run = bool(ending and ending.report.stage == "run")
    has_crashed = outcome.judgement.verdict is Verdict.CRASH
    return has_crashed and is_in_run and own.released and not own.keep_newest


def faults_under(runner: Runner, setup: Setup) -> list[KnownFault]:
    """Return the known faults of the setup's DLL and runtime. Other providers have none."""
    try:
        dll = runner.dll(setup)
    except Unavailable:
        return []
    return faults_of(dll.version, setup.runtime, shared=setup.own.shares_buffers) if dll else []


def reaching(model: Model, faults: Sequence[KnownFault], session: SessionOptions) -> Reaching:
    """Scan the model as its session sees it. One that can't be scanned has no known fault."""
    with suppress(InputError), refusing_corrupt(model.path):
        scanned = Reaching(graph_to_scan(model.path, dict(session.free_dims)), faults)
        scanned.found  # noqa: B018
        return scanned
    return Reaching(ModelProto(), ())


def real_work_on_cpu(model: Model, outcome: Outcome) -> list[OnCpu]:
    """Return the nodes that ran on the CPU in a trial on DirectML, less arithmetic on shapes."""
    ending, setup = outcome.record.ending, outcome.record.setup
    if ending and ending.report.cpu_ops and setup.provider == DIRECTML.key:
        with suppress(InputError), refusing_corrupt(model.path):
            left = left_on_cpu(graph_to_scan(model.path, {}), setup.runtime)
            return as_listed(shown_in_a_run(left, ending.report.cpu_ops), str(model.path))
    return []


def faults_matching(runner: Runner, case: TestCase, outcome: Outcome) -> list[KnownFault]:
    """Return the known faults that the model has, and whose failure is the one that was seen."""
    verdict, error, setup = outcome.judgement.verdict, outcome.error, outcome.record.setup
    if not verdict.is_failure or outcome.failed_in_repeats:
        return []
    scanned = reaching(case.model, faults_under(runner, setup), setup.own)
    inputs = case.reference.record.inputs[0]
    shapes = {name: case.folder.tensor(tensor).shape for name, tensor in inputs.items()}

    def fits(found: Foreseen) -> bool:
        if found.fault.owner == "precision":
            return False  # Most fp16 models have the pattern, so only a measurement names it.
        if (found.doubt.effect or found.fault.effect) != verdict.value:
            return False
        if error and error.operator in found.fault.operators:
            return not error.node or error.node in found.nodes
        return not error or found.fault.could_raise(error.code)

    fitting = [*filter(fits, scanned.found)]
    if not fitting:  # Some faults can be seen only once the sizes are known.
        with suppress(InputError), refusing_corrupt(case.model.path):
            fitting = [
                *filter(fits, foresee(with_input_shapes(scanned.model, shapes), scanned.faults))
            ]
    certain = [found for found in fitting if not found.doubt.condition]
    return [*{found.fault.id: found.fault for found in certain or fitting}.values()]
