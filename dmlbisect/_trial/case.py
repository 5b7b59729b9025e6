"""One model, its inputs and its reference, ready for trials on one adapter."""

import bisect
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from .._env.history import SERIES, Series
from .._env.providers import DIRECTML
from .._env.runtime import Runtime, limits_of, newest_of, second_choices
from .._env.sandbox.installed import Installed
from .._env.workspace import Workspace
from .._model.inputs.arrays import Arrays
from .._model.model import Model
from .._search.options import Options
from .._util.errors import InputError, MachineError
from .._util.version import Version
from .adapter import choose_adapter, devices_of
from .compute import DoesNotLoad, NoCpuKernel, Source, kept, reference_for
from .kit import Kit
from .log.folder import RunFolder
from .log.records import ReferenceRecord
from .opinions import opinions_on
from .pool import Python, known_adapters, patiently, python_in, run_worker
from .reference import Yardstick
from .worker.protocol import Adapter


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
    doubted: frozenset[str] = frozenset()  # the outputs on which second opinions count, by label

    @cached_property
    def yardstick(self) -> Yardstick:
        ask = partial(opinions_on, self.space, self.folder, self.model, self.reference)
        return Yardstick(self.folder, self.reference, self.options.tolerance, ask, self.doubted)

    def file_for(self, kit: Kit) -> Path:
        """Return the model as a trial loads it."""
        return self.space.variants(self.model).for_trial(limits_of(self.model, kit.runtime))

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
    good_kits: Callable[[Adapter], Iterable[Kit]],
) -> Bench:
    """The large downloads start here. `good_kits` stand in for a CPU that lacks an operator."""
    say = space.progress.say
    inputs = kept(folder, arrays)

    def reference_under(choice: Runtime) -> ReferenceRecord:
        source = Source.cpu(space, choice.version)
        return reference_for(space, folder, model, inputs, source, options.timeout)

    def reference_by_good(refusal: DoesNotLoad) -> ReferenceRecord | None:
        for kit in (kits := list(good_kits(adapter)) if isinstance(refusal, NoCpuKernel) else []):
            source = Source(partial(run_worker, space, kit.python(space)), kit.runtime, kit)
            with suppress(*[DoesNotLoad] * (kit is not kits[-1])):
                return reference_for(space, folder, model, inputs, source, options.timeout)
        return None

    def other_reference(refusal: DoesNotLoad) -> ReferenceRecord:
        if found := reference_by_good(refusal):
            return found
        for older in second_choices(space, model, runtime):
            with suppress(DoesNotLoad):
                found = reference_under(older)
                say(f"onnxruntime {older.version}: {older.why}")
                return found
        if able := _oldest_that_loads(space, model, runtime.version):
            cause = str(refusal).splitlines()[0]
            raise InputError(f"{cause}\nGive --ort {able}, the oldest that loads it.") from None
        raise refusal from None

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
        reference = other_reference(refusal)
    require_outputs(reference)
    version = runtime.version if reference.directml else Version.parse(reference.onnxruntime)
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
            + ".\nFeed any random values in as an input, or try another --ort."
        )
