"""Computes the reference and its noise, unless the run folder already has them."""

import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from onnx import ModelProto

from .._env.sandbox.msvcp import advice_on_import
from .._judge.bounds import OutputReference
from .._judge.compare import Tolerance, Zone, compare
from .._judge.noise import measure_noise
from .._judge.tensor import Stored, Tensor, open_tensor
from .._model.convert import NotConvertible
from .._model.inputs.arrays import Arrays
from .._model.model import Model
from .._model.perturb import nudged, perturbed_model
from .._model.randomness import with_fixed_randomness
from .._model.unsigned import with_exact_products
from .._model.variants import able_to_draw
from .._util import files
from .._util.errors import InputError, MachineError
from .._util.text import one_line
from .case import feeds_of
from .evidence import Ending, how_it_failed, lack_of_evidence
from .log import keys
from .log.folder import RunFolder
from .log.records import METHOD, Expected, InputTensors, ReferenceRecord
from .pool import Feed, Tasks
from .runner import ReferenceSource, Runner
from .setup import Setup

Runs = Sequence[Mapping[str, str]]  # for each run: output names, and their files
_NUDGE = 0.03
_DRAWS = 12
_LEVELS = (None, "ORT_DISABLE_ALL")
_NO_KERNEL = re.compile("NOT_IMPLEMENTED|Could not find an implementation|Failed to find kernel")


class DoesNotLoad(InputError):
    """This onnxruntime can't make a session of the model for the reference."""


class DoesNotFinish(MachineError):
    """The CPU crashes or hangs on the model."""


class NoCpuKernel(DoesNotLoad):
    """The CPU lacks an operator of the model, which the provider may have."""


def reference_for(
    runner: Runner,
    folder: RunFolder,
    model: Model,
    inputs: InputTensors,
    source: ReferenceSource,
    timeout: float | None,
) -> ReferenceRecord:
    space, good = runner.space, source if isinstance(source, Setup) else None
    host = space.host_facts.build
    runtime = source.runtime if isinstance(source, Setup) else source
    dll = runner.installations.dll(good) if good else None
    conditions = good and dll and keys.conditions_text(good, dll.sha256)
    key = files.text_digest(METHOD, model.sha256, inputs, runtime, host, conditions)
    for record in reversed(folder.records):
        if isinstance(record, ReferenceRecord) and record.key == key:
            outputs = [expected for each in record.outputs for expected in each.values()]
            if folder.has(name for e in outputs for name in e.tensors):
                return replace(record, model=str(model.path))
    with (
        space.progress.working(f"Computing the {'' if good else 'CPU '}reference and its noise"),
        tempfile.TemporaryDirectory(dir=space.scratch, ignore_cleanup_errors=True) as scratch,
    ):
        variants = space.variants(model)
        sets = [{name: folder.array(tensor) for name, tensor in each.items()} for each in inputs]
        plain = feeds_of(folder, inputs, 1)
        tasks = reference_tasks(variants.original, variants.file_of, sets, plain, Path(scratch))
        # An optimisation may fail on the CPU, or be wrong on a session's second run.
        for level in _LEVELS[: 1 if good else None]:
            with runner.run_reference(source, tasks, model.arithmetic, level, timeout) as result:
                ending, at = result.ending, result.folder
                model.require_unchanged()
                last = good or level == _LEVELS[-1]
                if ending.report.stage == "start" and not good:
                    raise MachineError(
                        f"onnxruntime {runtime} does not start in its sandbox: "
                        f"{one_line(ending.report.error) or f'it {how_it_failed(ending)}'}\n"
                        + advice_on_import(space.sandboxes.get(runtime).folder)
                    )
                if failure := _failure(ending, model, source, dll.sha256 if dll else None):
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
        onnxruntime=str(runtime),
        host=host,
        outputs=outputs_by_set,
        refused=refused,
        noise_problem="" if measured else problem,
        seconds=ending.report.seconds,
        method=METHOD,
        optimisation=level,
        directml=str(dll.version) if dll else None,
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
                (path, [save_feed(each, scratch, f"nudged{n}") for n, each in enumerate(changed)])
            )
    return tasks


def references_of(
    done: Sequence[Runs], at: Path, number: int, epsilon: float
) -> Iterator[tuple[str, OutputReference | None, Path]]:
    """Yield the name, the reference and the file of noise of each output, for one set of inputs.

    An output that differs from run to run has no reference.
    """

    def load(run: Mapping[str, str], name: str) -> Tensor | None:
        return open_tensor(at / run[name]) if name in run else None

    plain, draws, changed = (*done, [], [])[:3]
    first, again = plain[2 * number : 2 * number + 2]
    draws = draws[number * _DRAWS : (number + 1) * _DRAWS]
    for name, file in first.items():
        array, noise_file = open_tensor(at / file), at / f"noise-{file}"
        response = load(changed[number], name) if changed else None
        noise = measure_noise(
            array, (load(run, name) for run in draws), epsilon, response, noise_file
        )
        expected = OutputReference(array, noise)
        # Threads may add in another order, which changes far less than the noise does.
        rtol = expected.relative / 2 if expected.is_float else 0
        steady = compare(load(again, name), expected, Tolerance(rtol, rtol * expected.rms_size))
        yield name, expected if steady.zone is Zone.WITHIN else None, noise_file


def keep_inputs(folder: RunFolder, sets: Sequence[Arrays]) -> InputTensors:
    return [{name: folder.keep_array(each[name]) for name in sorted(each)} for each in sets]


def save_feed(arrays: Mapping[str, np.ndarray], folder: Path, stem: str) -> Feed:
    feed = {name: folder / f"{stem}-{number}.npy" for number, name in enumerate(arrays)}
    for name, file in feed.items():
        np.save(file, arrays[name])
    return feed


def _digest(
    folder: RunFolder, model: Model, done: Sequence[Runs], at: Path
) -> tuple[list[dict[str, Expected]], dict[str, str]]:
    """Return the expected outputs of each set of inputs, and the outputs that are refused."""
    outputs: list[dict[str, Expected]] = []
    refused: dict[str, str] = {}
    for number, first in enumerate(done[0][::2]):
        outputs.append({})
        for name, expected, noise_file in references_of(done, at, number, model.arithmetic.epsilon):
            if expected is None:
                node = model.random_nodes.get(name)
                because = f", because of the {node}" if node else ""
                refused[name] = f"differs from run to run on the CPU{because}"
                continue
            tensors = folder.keep_file(at / first[name]), folder.keep_file(noise_file)
            responses = tuple(expected.noise.responses.items())
            others = dict.fromkeys(map(partial(_kept_tensor, folder), expected.noise.alternatives))
            outputs[-1][name] = Expected(
                *tensors, False, expected.noise.size_move, responses, (*others,)
            )
    return [{n: e for n, e in each.items() if n not in refused} for each in outputs], refused


def _kept_tensor(folder: RunFolder, tensor: Tensor) -> str:
    return (
        folder.keep_file(tensor.path) if isinstance(tensor, Stored) else folder.keep_array(tensor)
    )


def _failure(
    ending: Ending, model: Model, source: ReferenceSource, sha256: str | None
) -> Exception | None:
    report, runtime = ending.report, f"onnxruntime {source}"
    if isinstance(source, Setup):
        lack = lack_of_evidence(ending, source, sha256)
        if not lack and report.outputs and report.provider_nodes:
            return None
        return DoesNotLoad(
            f"The CPU lacks an operator of {model.path}, and {source} gives no reference either: "
            f"{lack or f'it {how_it_failed(ending)}'}.\nGive a --good on which the model runs."
        )
    if report.outputs:
        return None
    problem = one_line(report.error) or f"it {how_it_failed(ending)}"
    if report.cannot_feed:
        return InputError(f"{runtime} can't be fed: {report.error}")
    if not report.error:
        return DoesNotFinish(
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
