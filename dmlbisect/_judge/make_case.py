"""Makes a test case, with a reference from the first source that loads the model."""

import bisect
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from .._application.session_options import Pairs
from .._env.history import SERIES, Series
from .._env.obtain import obtain
from .._env.runtime import Runtime, beyond, newest_of, second_choices
from .._env.workspace import Workspace
from .._formats.difference import Tolerance
from .._model.model import Model, read_model_again
from .._trial.adapter import choose_adapter
from .._trial.case import TestCase
from .._trial.log.answer import AnswerRecord
from .._trial.log.folder import RunFolder
from .._trial.log.records import InputTensors
from .._trial.reference import Reference
from .._trial.runner import Runner
from .._trial.setup import ReferenceSource, Setup
from .._util import InputError, MachineError, Version
from .._worker.protocol import Adapter
from .reference import DoesNotLoad, NoCpuKernel, reference_for


def make_case(
    runner: Runner,
    folder: RunFolder,
    model: Model,
    inputs: InputTensors,
    source: ReferenceSource,
    tolerance: Tolerance | None = None,
    time_limit: float | None = None,
    carry: Pairs = (),
) -> TestCase:
    record = reference_for(runner, folder, model, inputs, source, time_limit, carry)
    if not any(record.outputs):
        why = "; ".join(f"{name!r} {reason}" for name, reason in record.refused.items())
        raise InputError(
            f"No output can be judged: {why or 'the model has none'}.\n"
            "Feed any random values in as an input, or try another --ort."
        )
    return TestCase(model, Reference(folder, record, tolerance), source, time_limit)


def reopen_case(folder: RunFolder) -> TestCase:
    """Return the case of the run that finished in `folder`."""
    answer = folder.answer()
    record, asked = answer.reference, answer.asked
    if not folder.has(record.tensors):
        raise InputError(f"Tensors are gone from {folder.path}.\nRun `dmlbisect run` again.")
    model = read_model_again(Path(record.model), record.model_sha256)
    stand_in = Setup(record.onnxruntime, record.directml, answer.setup.adapter)
    source = stand_in if record.directml else stand_in.runtime
    return TestCase(model, Reference(folder, record, asked.tolerance), source, asked.timeout)


def first_that_loads(
    space: Workspace,
    runner: Runner,
    model: Model,
    runtime: Runtime,
    good_setups: Iterable[Setup],
    make: Callable[[ReferenceSource], TestCase],
) -> TestCase:
    """Try the CPU of `runtime`, then `good_setups` if it lacks an operator, then other runtimes."""
    try:
        return make(runtime.version)
    except DoesNotLoad as error:
        refusal = error
    if isinstance(refusal, NoCpuKernel) and (setups := list(good_setups)):
        for setup in setups[:-1]:
            with suppress(DoesNotLoad):
                return make(setup)
        return make(setups[-1])
    for other in second_choices(space, model, runtime):
        with suppress(DoesNotLoad):
            case = make(other.version)
            space.progress.say(f"onnxruntime {other.version}: {other.why}")
            return case
    if able := _later_that_loads(space, runner, model, runtime.version):
        cause = str(refusal).splitlines()[0]
        raise InputError(f"{cause}\nGive --ort {able}.")
    raise refusal


def _later_that_loads(
    space: Workspace, runner: Runner, model: Model, refusing: Version
) -> str | None:
    """Name a later release that loads the model. It is tried, since the opset may mislead."""

    def loads(series: Series) -> bool:
        return is_loaded_by(newest_of(space, series))

    def is_loaded_by(release: Version | None) -> bool:
        if not release:
            return False
        with runner.run_reference(release, [(model.path, [])], model.arithmetic) as result:
            return result.ending.report.stage == "done"

    newer = [series for series in SERIES if series.minor > refusing.numbers[1]]
    with suppress(MachineError), space.progress.working("Looking for a release that loads it"):
        if newer and loads(newer[-1]):
            oldest = newer[bisect.bisect_left(newer, True, hi=len(newer) - 1, key=loads)]
            return f"1.{oldest.minor}, the oldest that loads it"
        if is_loaded_by(newest := beyond(space, refusing)):
            return f"{newest}, which loads it"
    return None


def adapter_for(
    space: Workspace,
    adapters: Sequence[Adapter],
    asked: str | None,
    runtime: Version | None,
    used: Adapter | None,
) -> Adapter:
    """Return the GPU that an earlier run `used` if this machine has it, or else choose one."""
    if used and asked is None and (same := [a for a in adapters if a.name == used.name]):
        return min(same, key=lambda adapter: adapter.index != used.index)
    runtime = runtime or Version((1, SERIES[-1].minor, 0))
    return choose_adapter(adapters, asked, runtime, real_name=space.host_facts.real_adapter)[0]


def provided(runner: Runner, setup: Setup, answer: AnswerRecord) -> Setup:
    """Give the runner the DLL of `setup`, as a finished run had it."""
    space, version = runner.space, Version.parse(str(setup.directml))
    release = next((each for each in answer.releases if each.version == setup.directml), None)
    runner.provide(
        setup, obtain(space, version, release, space.sandboxes.get(setup.runtime).own_dll)
    )
    return setup
