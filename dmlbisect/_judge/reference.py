"""Computes the reference with one run of each set of inputs, unless the run folder has it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .._application.session_options import Pairs
from .._env.sandbox.msvcp import advice_on_import
from .._env.workspace import Workspace
from .._formats.tensor import open_tensor
from .._model.inputs.arrays import Arrays
from .._model.model import Model
from .._model.unsigned import has_inexact_products
from .._trial.case import feeds_of
from .._trial.evidence import Ending, how_it_failed, lack_of_evidence
from .._trial.feeds import Feed
from .._trial.log import keys
from .._trial.log.folder import RunFolder
from .._trial.log.records import Expected, InputTensors, ReferenceRecord
from .._trial.runner import UNOPTIMISED, Runner
from .._trial.setup import ReferenceSource, Setup
from .._util import InputError, MachineError, Version, files
from .._util.text import one_line
from .blank import blank_outputs
from .closeness import like_rounding
from .cpu import for_reference
from .logged import stored_values
from .quick import is_close

# An fp16 model may load only once the basic optimisations have removed its idle casts.
_LEVELS = (None, UNOPTIMISED, "ORT_ENABLE_BASIC")
_STEADY_FROM = Version.parse("1.17")  # An older CPU can be wrong on a session's second run.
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
    runner: Runner,
    folder: RunFolder,
    model: Model,
    inputs: InputTensors,
    source: ReferenceSource,
    timeout: float | None,
    carry: Pairs = (),
) -> ReferenceRecord:
    space, good = runner.space, source if isinstance(source, Setup) else None
    runtime = source.runtime if isinstance(source, Setup) else source
    dll = runner.dll(good) if good else None
    conditions = keys.conditions_text(good, dll.sha256) if good and dll else None
    # A kit's references come from the developer's machine.
    host = "" if space.places.packed else space.host_facts.build
    key = reference_key(model, inputs, runtime, host, carry, conditions)
    if (logged := folder.last(ReferenceRecord, key)) and folder.has(logged.tensors):
        return replace(logged, model=str(model.path))

    original = space.variants(model).original
    may_vary = bool(inputs[1:] or model.random_nodes) or runtime < _STEADY_FROM
    feeds = feeds_of(folder, inputs, 1, carry)
    feeds += [{**feeds[0]}] if may_vary else []
    with space.progress.working(f"Computing the {'' if good else 'CPU '}reference"):
        computed = _computed(runner, folder, model, feeds, len(inputs), source, timeout)
    outputs = [
        {name: Expected(tensor, name in model.caches) for name, tensor in each.items()}
        for each in computed.outputs
    ]
    given, expected = (stored_values(folder, each) for each in (inputs, computed.outputs))
    fixed = (node for name, node in model.random_nodes.items() if name not in computed.refused)
    record = ReferenceRecord(
        key=key,
        model=str(model.path),
        model_sha256=model.sha256,
        inputs=inputs,
        onnxruntime=str(runtime),
        host=space.host_facts.build,
        outputs=outputs,
        refused=computed.refused,
        seconds=computed.seconds,
        exact_products=model.arithmetic.quantised or has_inexact_products(original),
        carry=carry,
        blank=blank_outputs(original, given, expected),
        optimisation=computed.level,
        directml=str(dll.version) if dll else None,
        fixed_random=(*dict.fromkeys(fixed),),
    )
    folder.append(record)
    return record


@dataclass(frozen=True)
class _Computed:
    outputs: list[dict[str, str]]  # for each set of inputs: output names, and their tensors
    refused: dict[str, str]  # the outputs that differ from run to run, and why
    level: str | None
    seconds: float


def _computed(
    runner: Runner,
    folder: RunFolder,
    model: Model,
    feeds: Sequence[Feed],
    count: int,
    source: ReferenceSource,
    timeout: float | None,
) -> _Computed:
    """Run `count` feeds, and then the first again if that is among them.

    An optimisation may fail on the CPU, or be wrong on a session's second run. The CPU is then run
    without any, or else with the basic ones.
    """
    variants, is_cpu = runner.space.variants(model), isinstance(source, Version)
    tasks = [(variants.file_of(for_reference(variants.original), "reference"), feeds)]
    sha256 = runner.sha256(source) if isinstance(source, Setup) else None
    for level in _LEVELS:
        is_last = not is_cpu or level == _LEVELS[-1]
        with runner.run_reference(source, tasks, model.arithmetic, level, timeout) as result:
            model.require_unchanged()
            if isinstance(source, Version):
                _require_start(runner.space, source, result.ending)
            if failure := failure_of(result.ending, model, source, sha256):
                if is_last or not isinstance(failure, DoesNotLoad):
                    raise failure
                continue
            runs = result.files()
            refused = _unsteady(model, runs[0], runs[-1]) if runs[count:] else {}
            if is_last or level or not refused or model.random_nodes:
                outputs = [
                    {name: folder.keep_file(f) for name, f in run.items() if name not in refused}
                    for run in runs[:count]
                ]
                return _Computed(outputs, refused, level, result.ending.report.seconds)
    raise AssertionError("The last level ends the loop.")


def _require_start(space: Workspace, runtime: Version, ending: Ending) -> None:
    if ending.report.stage == "start":
        why = one_line(ending.report.error) or f"it {how_it_failed(ending)}"
        advice = advice_on_import(space.sandboxes.get(runtime).folder)
        raise MachineError(f"onnxruntime {runtime} does not start in its sandbox: {why}\n{advice}")


def _unsteady(model: Model, first: Mapping[str, Path], again: Mapping[str, Path]) -> dict[str, str]:
    """Return the outputs that differ between two runs of one feed, each with the reason."""
    closeness, found = like_rounding(model.arithmetic.epsilon), {}
    for name, file in first.items():
        other = open_tensor(again[name]) if name in again else None
        if not is_close(other, open_tensor(file), closeness):
            node = model.random_nodes.get(name)
            because = f", because of the {node}" if node else ""
            found[name] = f"differs from run to run on the CPU{because}"
    return found


def reference_key(
    model: Model,
    inputs: InputTensors,
    runtime: Version,
    host: str,
    carry: Pairs,
    conditions: str | None = None,
) -> str:
    return files.text_digest(model.sha256, inputs, runtime, host, conditions, *carry, *model.caches)


def keep_inputs(folder: RunFolder, sets: Sequence[Arrays]) -> InputTensors:
    return [{name: folder.keep_array(each[name]) for name in sorted(each)} for each in sets]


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
    problem = one_line(report.error) or ending.host_limit or f"it {how_it_failed(ending)}"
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
