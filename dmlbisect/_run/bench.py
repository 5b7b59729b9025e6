"""One model, its inputs and its reference, ready for trials on one adapter."""

import bisect
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

from .._core.errors import InputError, MachineError
from .._core.history import SERIES, Series
from .._core.providers import DIRECTML
from .._core.version import Version
from .._inputs.arrays import Arrays
from .._log.folder import RunFolder
from .._log.records import ReferenceRecord
from .._model.model import Model
from .._sandbox.installed import Installed
from .._worker.protocol import Adapter
from .adapter import choose_adapter, devices_of
from .launcher import Python, known_adapters, patiently, python_in, run_worker
from .measure import Yardstick
from .options import Options
from .reference import DoesNotLoad, kept, reference_for
from .runtime import Runtime, newest_of, second_choices
from .workspace import Workspace


@dataclass(frozen=True)
class Bench:
    space: Workspace
    folder: RunFolder
    options: Options
    model: Model
    runtime: Version
    adapter: Adapter
    adapters: list[Adapter]  # all that there are
    reference: ReferenceRecord

    @cached_property
    def yardstick(self) -> Yardstick:
        return Yardstick(self.folder, self.reference, self.model.arithmetic, self.options.tolerance)

    @property
    def timeout(self) -> float:
        """A first run on a GPU compiles its shaders, and may well be slower than the CPU."""
        return self.options.timeout or round(120 + 30 * self.reference.seconds)


def set_up_bench(
    space: Workspace,
    folder: RunFolder,
    options: Options,
    model: Model,
    arrays: list[Arrays],
    runtime: Runtime,
    installed: Installed | None,
) -> Bench:
    """The large downloads start here."""
    say = space.progress.say
    inputs = kept(folder, arrays)

    def reference_under(choice: Runtime) -> ReferenceRecord:
        sandbox = space.sandboxes.get(choice.version)
        return reference_for(space, folder, model, inputs, sandbox, options.timeout)

    say(f"onnxruntime {runtime.version}: {runtime.why}")
    if space.provider is DIRECTML:
        space.prepare_host()
        python = Python(space.sandboxes.get(runtime.version).python)
        with space.progress.working("Looking for the GPU"):
            adapters = known_adapters(space, python)
    else:
        adapters = devices_of(space.provider)
    theirs = (installed and installed.onnxruntime) or runtime.version
    adapter, why = choose_adapter(adapters, options.adapter, theirs)
    say(f"Adapter {adapter.index}, {space.host_facts.real_adapter or adapter.name}: {why}")
    try:
        reference = reference_under(runtime)
    except DoesNotLoad as refusal:
        for older in second_choices(space, model, runtime):
            try:
                reference = reference_under(older)
            except DoesNotLoad:
                continue
            say(f"onnxruntime {older.version}: {older.why}")
            break
        else:
            if able := _oldest_that_loads(space, model, runtime.version):
                cause = str(refusal).splitlines()[0]
                raise InputError(f"{cause}\nGive --ort {able}, the oldest that loads it.") from None
            raise refusal from None
    require_outputs(reference)
    version = Version.parse(reference.onnxruntime)
    return Bench(space, folder, options, model, version, adapter, adapters, reference)


def _oldest_that_loads(space: Workspace, model: Model, refusing: Version) -> str | None:
    """The series. Only a try shows it for an operator that is newer than the model's opset says."""

    def loads(series: Series) -> bool:
        if not (release := newest_of(space, series)):
            return False
        runner = partial(run_worker, space, python_in(space, space.sandboxes.get(release)))
        with patiently(runner, [(model.path, [])], 3600) as (ending, _):
            return ending.report.stage == "done"

    newer = [series for series in SERIES if series.minor > refusing.numbers[1]]
    with suppress(MachineError), space.progress.working("Looking for a release that loads it"):
        if newer and loads(newer[-1]):
            return f"1.{newer[bisect.bisect_left(newer, True, hi=len(newer) - 1, key=loads)].minor}"
    return None


def require_outputs(reference: ReferenceRecord) -> None:
    if not any(reference.outputs):
        raise InputError(
            "No output can be judged: "
            + ("; ".join(f"{n!r} {why}" for n, why in reference.refused.items()) or "there is none")
            + ".\nFeed the random values in as an input, or set their scale to 0."
        )
