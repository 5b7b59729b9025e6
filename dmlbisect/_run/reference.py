"""The CPU's outputs and their noise: computed once, then read from the run folder."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from .._core import files
from .._core.errors import InputError, MachineError
from .._core.text import one_line
from .._inputs.arrays import Arrays
from .._judge.evidence import Ending, how_it_failed
from .._judge.noise import differs, measure_noise
from .._judge.tensor import Tensor, open_tensor
from .._log.folder import RunFolder
from .._log.records import Expected, ReferenceRecord
from .._model.model import Model
from .._model.shake import shake, write_shaken_model
from .._sandbox.sandbox import Sandbox
from .launcher import Feed, Runner, patiently, python_in, run_worker
from .workspace import Workspace

Inputs = list[dict[str, str]]  # for each set: input names, and their tensors in the run folder
_SIGNS = (1, -1)
_DRAWS = 3
_METHOD = 2  # part of the key: raise it when the noise is measured in another way
_LEAST_TIMEOUT = 3600


class DoesNotLoad(InputError):
    """This onnxruntime can't make a session of the model, even on the CPU."""


def reference_for(
    space: Workspace,
    folder: RunFolder,
    model: Model,
    inputs: Inputs,
    sandbox: Sandbox,
    timeout: float | None,
    runner: Runner | None = None,
) -> ReferenceRecord:
    host = space.host_facts.build
    key = files.text_digest(_METHOD, model.sha256, inputs, sandbox.onnxruntime, host)
    for record in reversed(folder.records):
        if isinstance(record, ReferenceRecord) and record.key == key:
            outputs = [expected for each in record.outputs for expected in each.values()]
            if folder.has(name for e in outputs for name in (e.tensor, e.move)):
                return record
    # A random node's output can repeat by chance, so such a model is run more often.
    repeats = 8 if model.random_nodes else 2
    with (
        space.progress.working("Computing the CPU reference and its noise"),
        tempfile.TemporaryDirectory(dir=space.scratch, ignore_cleanup_errors=True) as scratch,
    ):
        plain = feeds(folder, inputs, repeats)
        tasks: list[tuple[Path, Sequence[Feed]]] = [(model.path, plain)]
        for sign in _SIGNS if model.arithmetic.epsilon else ():
            tasks.append(_shaken_task(folder, model, inputs, sign, Path(scratch, str(sign))))
        limit = max(timeout or 0, _LEAST_TIMEOUT)
        runner = runner or partial(run_worker, space, python_in(space, sandbox))
        with patiently(runner, tasks, limit) as (ending, at):
            if not ending.report.outputs:
                raise _failure(ending, model, sandbox)
            model.require_unchanged()
            outputs_by_set, refused = _digest(folder, model, ending.report.outputs, repeats, at)
    record = ReferenceRecord(
        key=key,
        model=str(model.path),
        model_sha256=model.sha256,
        inputs=inputs,
        onnxruntime=str(sandbox.onnxruntime),
        host=host,
        outputs=outputs_by_set,
        refused=refused,
        noise_problem="" if ending.report.stage == "done" else how_it_failed(ending),
        seconds=ending.report.seconds,
    )
    folder.append(record)
    return record


def kept(folder: RunFolder, sets: Sequence[Arrays]) -> Inputs:
    return [{name: folder.keep_array(each[name]) for name in sorted(each)} for each in sets]


def feeds(folder: RunFolder, inputs: Inputs, times: int) -> list[Feed]:
    """Each set of inputs, so many times in a row."""
    sets = [{name: folder.tensor_path(tensor) for name, tensor in each.items()} for each in inputs]
    return [feed for feed in sets for _ in range(times)]


def _shaken_task(
    folder: RunFolder, model: Model, inputs: Inputs, sign: int, scratch: Path
) -> tuple[Path, list[Feed]]:
    scratch.mkdir()
    shaken: list[Feed] = []
    for each in inputs:
        for draw in range(_DRAWS):
            feed = {name: scratch / f"{len(shaken)}-{n}.npy" for n, name in enumerate(each)}
            for number, (name, tensor) in enumerate(each.items()):
                seed = (draw + 1) * 1_000_000 + number  # apart from the weights' seeds
                np.save(
                    feed[name], shake(folder.array(tensor), model.arithmetic.epsilon, seed, sign)
                )
            shaken.append(feed)
    return write_shaken_model(model, sign, scratch), shaken


def _digest(
    folder: RunFolder, model: Model, runs: list[list[dict[str, str]]], repeats: int, at: Path
) -> tuple[list[dict[str, Expected]], dict[str, str]]:
    """Returns the expected outputs of each set of inputs, and the outputs that are refused."""

    def load(run: dict[str, str], name: str) -> Tensor | None:
        return open_tensor(at / run[name]) if name in run else None

    plain, *shaken = runs
    outputs: list[dict[str, Expected]] = []
    refused: dict[str, str] = {}
    for number in range(len(plain) // repeats):
        first, *again = plain[number * repeats : (number + 1) * repeats]
        moved = [run for task in shaken for run in task[number * _DRAWS : (number + 1) * _DRAWS]]
        outputs.append({})
        for name, file in first.items():
            array = open_tensor(at / file)
            if any(differs(load(run, name), array) for run in again):
                node = next((n for o, n in model.random_nodes.items() if name.startswith(o)), None)
                node = model.random_nodes.get(name, node)
                refused[name] = "differs from run to run on the CPU" + (
                    f", because of the {node}" if node else ""
                )
                continue
            noise = measure_noise(array, (load(run, name) for run in moved), at / "move.npy")
            tensors = folder.keep_file(at / file), folder.keep_file(at / "move.npy")
            outputs[-1][name] = Expected(*tensors, noise.norm, noise.shape_moves)
    return [{n: e for n, e in each.items() if n not in refused} for each in outputs], refused


def _failure(ending: Ending, model: Model, sandbox: Sandbox) -> Exception:
    report, runtime = ending.report, f"onnxruntime {sandbox.onnxruntime}"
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
    if report.stage == "session":
        return DoesNotLoad(
            f"{runtime} can't load {model.path}, even on the CPU: {problem}\n"
            "Export the model again, or name the release that loads it with --ort."
        )
    return InputError(
        f"{model.path} fails on the CPU with these inputs: {problem}\n"
        "Save inputs with which it runs on the CPU."
    )
