"""Computes the reference and its noise, unless the run folder already has them."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from .._application.session_options import Pairs
from .._env.sandbox.msvcp import advice_on_import
from .._env.workspace import Workspace
from .._judge.tensor import Stored, Tensor
from .._model.inputs.arrays import Arrays
from .._model.model import Model
from .._util import InputError, MachineError, Version, files
from .._util.text import one_line
from .case import feeds_of
from .draws import DRAWS, FEW_DRAWS, Runs, reference_tasks, references_of
from .evidence import Ending, how_it_failed, lack_of_evidence
from .log import keys
from .log.folder import RunFolder
from .log.records import METHOD, Expected, InputTensors, ReferenceRecord
from .runner import ReferenceSource, Runner
from .setup import Setup

_LEVELS = (None, "ORT_DISABLE_ALL")
_NO_KERNEL = re.compile("NOT_IMPLEMENTED|Could not find an implementation|Failed to find kernel")


class DoesNotLoad(InputError):
    """This onnxruntime can't make a session of the model for the reference."""


class DoesNotFinish(MachineError):
    """The CPU crashes or hangs on the model."""


class RefusesInputs(InputError):
    """The model raises on the CPU with these inputs."""


class NoCpuKernel(DoesNotLoad):
    """The CPU lacks an operator of the model, which the provider may have."""


def reference_for(
    space: Workspace,
    runner: Runner,
    folder: RunFolder,
    model: Model,
    inputs: InputTensors,
    source: ReferenceSource,
    timeout: float | None,
    carry: Pairs = (),
    *,
    rough: bool = False,
) -> ReferenceRecord:
    good = source if isinstance(source, Setup) else None
    host = space.host_facts.build
    runtime = source.runtime if isinstance(source, Setup) else source
    dll = runner.dll(good) if good else None
    conditions = keys.conditions_text(good, dll.sha256) if good and dll else None
    # A kit's references come from the developer's machine.
    key = reference_key(
        model, inputs, runtime, "" if space.places.packed else host, carry, conditions
    )
    full, key = key, files.text_digest(key, "rough") if rough else key
    for record in reversed(folder.records):
        if isinstance(record, ReferenceRecord) and record.key in (full, key):
            outputs = [expected for each in record.outputs for expected in each.values()]
            if folder.has(name for e in outputs for name in e.tensors):
                return replace(record, model=str(model.path))
    with (
        space.progress.working(f"Computing the {'' if good else 'CPU '}reference and its noise"),
        tempfile.TemporaryDirectory(dir=space.scratch, ignore_cleanup_errors=True) as scratch,
    ):
        variants = space.variants(model)
        sets = [{name: folder.array(tensor) for name, tensor in each.items()} for each in inputs]
        plain = feeds_of(folder, inputs, 1, carry)
        given = variants.original, variants.file_of, sets, plain, Path(scratch)
        tasks = reference_tasks(*given, draws=FEW_DRAWS if rough else DRAWS)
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
                if failure := failure_of(ending, model, source, dll.sha256 if dll else None):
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
        quantised=model.arithmetic.quantised,
        carry=carry,
        is_rough=rough,
        optimisation=level,
        directml=str(dll.version) if dll else None,
        fixed_random=tuple(
            dict.fromkeys(n for o, n in model.random_nodes.items() if o not in refused)
        ),
    )
    folder.append(record)
    return record


def reference_key(
    model: Model,
    inputs: InputTensors,
    runtime: Version,
    host: str,
    carry: Pairs,
    conditions: str | None = None,
) -> str:
    return files.text_digest(
        METHOD, model.sha256, inputs, runtime, host, conditions, *carry, *model.caches
    )


def keep_inputs(folder: RunFolder, sets: Sequence[Arrays]) -> InputTensors:
    return [{name: folder.keep_array(each[name]) for name in sorted(each)} for each in sets]


def _digest(
    folder: RunFolder, model: Model, done: Sequence[Runs], at: Path
) -> tuple[list[dict[str, Expected]], dict[str, str]]:
    """Return the expected outputs of each set of inputs, and the outputs that are refused."""
    outputs: list[dict[str, Expected]] = []
    refused: dict[str, str] = {}
    for number, first in enumerate(done[0][::2]):
        outputs.append({})
        found = references_of(done, at, number, model.arithmetic.epsilon, model.caches)
        for name, expected, noise_file in found:
            if expected is None:
                node = model.random_nodes.get(name)
                because = f", because of the {node}" if node else ""
                refused[name] = f"differs from run to run on the CPU{because}"
                continue
            tensors = folder.keep_file(at / first[name]), folder.keep_file(noise_file)
            responses = tuple(expected.noise.responses.items())
            others = dict.fromkeys(map(partial(_kept_tensor, folder), expected.noise.alternatives))
            outputs[-1][name] = Expected(
                *tensors, False, expected.noise.size_move, responses, (*others,), expected.is_cache
            )
    return [{n: e for n, e in each.items() if n not in refused} for each in outputs], refused


def _kept_tensor(folder: RunFolder, tensor: Tensor) -> str:
    return (
        folder.keep_file(tensor.path) if isinstance(tensor, Stored) else folder.keep_array(tensor)
    )


def failure_of(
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
    return RefusesInputs(
        f"{model.path} fails on the CPU with these inputs: {problem}\n"
        "Save inputs with which it runs on the CPU."
    )
