"""The reference's outputs and their noise: computed once, then read from the run folder."""

import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from onnx import ModelProto

from .._env.workspace import Workspace
from .._judge.bounds import OutputReference
from .._judge.compare import Tolerance, Zone, compare
from .._judge.noise import measure_noise
from .._judge.tensor import Stored, Tensor, open_tensor
from .._model.convert import NotConvertible
from .._model.inputs.arrays import Arrays
from .._model.model import Arithmetic, Model
from .._model.perturb import nudged, perturbed_model
from .._model.randomness import with_fixed_randomness
from .._model.unsigned import SESSION_CONFIG, with_exact_products
from .._model.variants import able_to_draw
from .._util import files
from .._util.errors import InputError, MachineError
from .._util.text import one_line
from .._util.version import Version
from .evidence import Ending, how_it_failed, lack_of_evidence
from .kit import Kit
from .log.folder import RunFolder
from .log.records import METHOD, Expected, ReferenceRecord
from .pool import Feed, Runner, Tasks, patiently, python_in, run_worker
from .worker.protocol import Settings

Inputs = list[dict[str, str]]  # for each set: input names, and their tensors in the run folder
Runs = Sequence[Mapping[str, str]]  # for each run: output names, and their files
_NUDGE = 0.03
_DRAWS = 12
_LEAST_TIMEOUT = 3600
_LEVELS = (None, "ORT_DISABLE_ALL")
_NO_KERNEL = re.compile("NOT_IMPLEMENTED|Could not find an implementation|Failed to find kernel")


class DoesNotLoad(InputError):
    """This onnxruntime can't make a session of the model for the reference."""


class NoCpuKernel(DoesNotLoad):
    """The CPU lacks an operator of the model, which the provider may have."""


@dataclass(frozen=True)
class Source:
    """What computes the reference: the CPU, or else the `kit` that the user gave as good."""

    runner: Runner
    runtime: Version
    kit: Kit | None = None

    @classmethod
    def cpu(cls, space: Workspace, runtime: Version, runner: Runner | None = None) -> "Source":
        python = python_in(space, space.sandboxes.get(runtime))
        return cls(runner or partial(run_worker, space, python), runtime)

    def run(
        self, tasks: Tasks, timeout: float | None, arithmetic: Arithmetic, level: str | None
    ) -> AbstractContextManager[tuple[Ending, Path]]:
        limit = max(timeout or 0, _LEAST_TIMEOUT)
        if self.kit:
            return patiently(self.runner, tasks, limit, self.kit.setup.adapter.index)
        config = SESSION_CONFIG if arithmetic.quantised else {}
        return patiently(self.runner, tasks, limit, None, Settings(config, optimisation=level))


def reference_for(
    space: Workspace,
    folder: RunFolder,
    model: Model,
    inputs: Inputs,
    source: Source,
    timeout: float | None,
) -> ReferenceRecord:
    host, kit = space.host_facts.build, source.kit
    key = files.text_digest(
        METHOD, model.sha256, inputs, source.runtime, host, kit and kit.identity
    )
    for record in reversed(folder.records):
        if isinstance(record, ReferenceRecord) and record.key == key:
            outputs = [expected for each in record.outputs for expected in each.values()]
            if folder.has(name for e in outputs for name in e.tensors):
                return replace(record, model=str(model.path))
    with (
        space.progress.working(f"Computing the {'' if kit else 'CPU '}reference and its noise"),
        tempfile.TemporaryDirectory(dir=space.scratch, ignore_cleanup_errors=True) as scratch,
    ):
        variants = space.variants(model)
        sets = [{name: folder.array(tensor) for name, tensor in each.items()} for each in inputs]
        plain = feeds(folder, inputs, 1)
        tasks = reference_tasks(variants.original, variants.file_of, sets, plain, Path(scratch))
        # An optimisation may fail on the CPU, or be wrong on a session's second run.
        for level in _LEVELS[: 1 if kit else None]:
            with source.run(tasks, timeout, model.arithmetic, level) as (ending, at):
                model.require_unchanged()
                last = kit or level == _LEVELS[-1]
                if failure := _failure(ending, model, source):
                    if last or not isinstance(failure, DoesNotLoad):
                        raise failure
                    continue
                outputs_by_set, refused = _digest(folder, model, ending.report.outputs, at)
                if not refused or model.random_nodes:
                    break
    measured = len(ending.report.outputs) > 1 or not model.arithmetic.epsilon
    problem = how_it_failed(ending) if len(tasks) > 1 else "has no random operators in this opset"
    record = ReferenceRecord(
        key=key,
        model=str(model.path),
        model_sha256=model.sha256,
        inputs=inputs,
        onnxruntime=str(source.runtime),
        host=host,
        outputs=outputs_by_set,
        refused=refused,
        noise_problem="" if measured else problem,
        seconds=ending.report.seconds,
        method=METHOD,
        optimisation=level,
        directml=str(kit.dll.version) if kit and kit.dll else None,
        fixed_random=tuple(
            dict.fromkeys(n for o, n in model.random_nodes.items() if o not in refused)
        ),
    )
    folder.append(record)
    return record


def for_reference(model: ModelProto) -> ModelProto:
    return with_exact_products(with_fixed_randomness(model))


def reference_tasks(
    model: ModelProto,
    file_of: Callable[[ModelProto, str], Path],
    sets: Sequence[Arrays],
    plain: Sequence[Feed],
    scratch: Path,
    seed: int = 0,
) -> Tasks:
    """Return the tasks whose outputs `references_of` takes. `plain` names the files of the `sets`.

    They are the model twice on each set, the perturbed model, and the model on changed inputs.
    """
    exact = for_reference(model)
    tasks = [(path := file_of(exact, "reference"), [feed for feed in plain for _ in range(2)])]
    with suppress(NotConvertible):
        noisy = file_of(perturbed_model(able_to_draw(exact), sets), "perturbed")
        tasks.append((noisy, [feed for feed in plain for _ in range(_DRAWS)]))
        if any(array.dtype.kind in "fu" for array in sets[0].values()):
            changed = ({n: nudged(a, _NUDGE, seed) for n, a in each.items()} for each in sets)
            tasks.append(
                (path, [saved(each, scratch, f"nudged{n}") for n, each in enumerate(changed)])
            )
    return tasks


def references_of(
    done: Sequence[Runs], at: Path, number: int, epsilon: float
) -> Iterator[tuple[str, OutputReference | None, Path]]:
    """For one set of inputs: each output's name, its truth, and the file of its moves.

    An output that differs from run to run has no truth.
    """

    def load(run: Mapping[str, str], name: str) -> Tensor | None:
        return open_tensor(at / run[name]) if name in run else None

    plain, draws, changed = (*done, [], [])[:3]
    first, again = plain[2 * number : 2 * number + 2]
    draws = draws[number * _DRAWS : (number + 1) * _DRAWS]
    for name, file in first.items():
        array, moves = open_tensor(at / file), at / f"moves-{file}"
        response = load(changed[number], name) if changed else None
        noise = measure_noise(array, (load(run, name) for run in draws), epsilon, response, moves)
        truth = OutputReference(array, noise)
        # Threads may add in another order, which changes far less than the noise does.
        rtol = truth.relative / 2 if truth.is_float else 0
        steady = compare(load(again, name), truth, Tolerance(rtol, rtol * truth.rms_size))
        yield name, truth if steady.zone is Zone.WITHIN else None, moves


def kept(folder: RunFolder, sets: Sequence[Arrays]) -> Inputs:
    return [{name: folder.keep_array(each[name]) for name in sorted(each)} for each in sets]


def feeds(folder: RunFolder, inputs: Inputs, times: int) -> list[Feed]:
    """Each set of inputs, so many times in a row."""
    sets = [{name: folder.tensor_path(tensor) for name, tensor in each.items()} for each in inputs]
    return [feed for feed in sets for _ in range(times)]


def saved(arrays: Mapping[str, np.ndarray], folder: Path, stem: str) -> Feed:
    feed = {name: folder / f"{stem}-{number}.npy" for number, name in enumerate(arrays)}
    for name, file in feed.items():
        np.save(file, arrays[name])
    return feed


def _digest(
    folder: RunFolder, model: Model, done: Sequence[Runs], at: Path
) -> tuple[list[dict[str, Expected]], dict[str, str]]:
    """Returns the expected outputs of each set of inputs, and the outputs that are refused."""
    outputs: list[dict[str, Expected]] = []
    refused: dict[str, str] = {}
    for number, first in enumerate(done[0][::2]):
        outputs.append({})
        for name, truth, moves in references_of(done, at, number, model.arithmetic.epsilon):
            if truth is None:
                node = model.random_nodes.get(name)
                because = f", because of the {node}" if node else ""
                refused[name] = f"differs from run to run on the CPU{because}"
                continue
            tensors = folder.keep_file(at / first[name]), folder.keep_file(moves)
            responses = tuple(truth.noise.responses.items())
            others = dict.fromkeys(map(partial(_kept_tensor, folder), truth.noise.alternatives))
            outputs[-1][name] = Expected(
                *tensors, False, truth.noise.size_move, responses, (*others,)
            )
    return [{n: e for n, e in each.items() if n not in refused} for each in outputs], refused


def _kept_tensor(folder: RunFolder, tensor: Tensor) -> str:
    return (
        folder.keep_file(tensor.path) if isinstance(tensor, Stored) else folder.keep_array(tensor)
    )


def _failure(ending: Ending, model: Model, source: Source) -> Exception | None:
    report, runtime = ending.report, f"onnxruntime {source.runtime}"
    if kit := source.kit:
        lack = lack_of_evidence(ending, kit.wanted)
        if not lack and report.outputs and report.provider_nodes:
            return None
        return DoesNotLoad(
            f"The CPU lacks an operator of {model.path}, and {kit} gives no reference either: "
            f"{lack or f'it {how_it_failed(ending)}'}.\nGive a --good on which the model runs."
        )
    if report.outputs:
        return None
    problem = one_line(report.error) or f"it {how_it_failed(ending)}"
    if report.stage == "start":
        return MachineError(
            f"{runtime} does not start in its sandbox: {problem}\nInstall the x64 Visual C++ "
            "Redistributable if a DLL failed to load. Otherwise run `dmlbisect cache clear`."
        )
    if not report.error:
        return MachineError(
            f"{runtime} did not finish {model.path} on the CPU: {problem}.\n"
            "Try smaller inputs, or another --ort."
        )
    if report.stage == "session" and _NO_KERNEL.search(report.error):
        return NoCpuKernel(
            f"{runtime} can't load {model.path} on the CPU: {problem}\nIf DirectML has that "
            "operator, give `run` a release that is right as --good. Its outputs are then the "
            "reference."
        )
    if report.stage == "session":
        return DoesNotLoad(
            f"{runtime} can't load {model.path}, even on the CPU: {problem}\n"
            "Export the model again, or name the release that loads it with --ort."
        )
    return InputError(
        f"{model.path} fails on the CPU with these inputs: {problem}\n"
        "Save inputs with which it runs on the CPU."
    )
