"""Computes second opinions on the reference, unless the run folder already has them."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto

from .._env.workspace import Workspace
from .._judge.tensor import open_tensor
from .._model import suspects
from .._model.edit import editable
from .._model.inputs.arrays import npz_bytes
from .._model.model import Model
from .._model.precision import widen
from .._model.types import HALVES
from .._model.weights import make_whole
from .._util import Version
from .._util.process import run_logged
from .case import feeds_of
from .draws import for_reference
from .log.folder import RunFolder
from .log.records import Expected, OpinionsRecord, ReferenceRecord
from .runner import Runner

Outputs = list[dict[str, str]]  # for each set of inputs: output names, and their tensors
_SMALL_BYTES, _SMALL_NODES, _EVALUATOR_SECONDS = 20_000_000, 1000, 20
_PLAIN = "the CPU without optimisations"
_ZEROED = "the CPU with 0 for a NaN that is cast to an integer, which ONNX leaves undefined"


def opinions_on(
    space: Workspace, runner: Runner, folder: RunFolder, model: Model, reference: ReferenceRecord
) -> OpinionsRecord:
    for record in reversed(folder.records):
        if isinstance(record, OpinionsRecord) and record.key == reference.key:
            runs = [run for outputs in record.opinions.values() for run in outputs]
            if folder.has(tensor for run in runs for tensor in run.values()):
                return record
    with space.progress.working("Asking for a second opinion"):
        variants = space.variants(model)
        exact, half = for_reference(variants.original), model.arithmetic.is_half
        wide, probe = editable(exact), suspects.OverflowProbe.of(exact) if half else None
        if half:
            widen(wide, HALVES, TensorProto.FLOAT)
        else:
            widen(wide, [TensorProto.FLOAT], TensorProto.DOUBLE)
        ways = {_PLAIN: variants.file_of(exact, "reference")}
        if zeroed := suspects.with_nan_cast_to_zero(exact):
            ways[_ZEROED] = variants.file_of(zeroed, "zeroed")
        if model.arithmetic.epsilon:
            ways[f"the CPU in {'fp32' if half else 'fp64'}"] = variants.file_of(wide, "wide")
        probes = [variants.file_of(probe.model, "probe")] if probe else []
        feeds = feeds_of(folder, reference.inputs, 1, reference.carry)
        tasks = [(path, feeds) for path in (*ways.values(), *probes)]
        runtime = Version.parse(reference.onnxruntime)
        with runner.run_reference(runtime, tasks, model.arithmetic, "ORT_DISABLE_ALL") as result:
            done, at = result.ending.report.outputs, result.folder
            opinions = {
                way: _kept(folder, reference, runs, at)
                for way, runs in zip(ways, done, strict=False)
            }
            if opinions.get(_ZEROED) == opinions.get(_PLAIN):
                opinions.pop(_ZEROED, None)
            probed = [run for runs in done[len(ways) :] for run in runs]
            overflows = dict(_overflows(probe, probed, at, reference)) if probe else {}
        if outputs := _evaluated(
            space, folder, wide if half else exact, variants.folder, reference
        ):
            opinions["onnx.reference"] = outputs
    record = OpinionsRecord(
        reference.key, opinions, suspects.known_cpu_faults(variants.original), overflows
    )
    folder.append(record)
    return record


def _kept(folder: RunFolder, reference: ReferenceRecord, runs: Outputs, at: Path) -> Outputs:
    """Keep the outputs in the folder, with the items of a widened sequence cast back."""

    def kept(file: Path, expected: Expected) -> str:
        given, wanted = open_tensor(file).dtype, folder.tensor(expected.tensor).dtype
        if given != wanted and given.kind == wanted.kind == "f":
            with np.errstate(over="ignore"):
                return folder.keep_array(np.load(file).astype(wanted))
        return folder.keep_file(file)

    return [
        {name: kept(at / file, outputs[name]) for name, file in run.items() if name in outputs}
        for run, outputs in zip(runs, reference.outputs, strict=False)
    ]


def _overflows(
    probe: suspects.OverflowProbe, runs: Outputs, at: Path, reference: ReferenceRecord
) -> Iterator[tuple[str, str]]:
    for run, outputs in zip(runs, reference.outputs, strict=False):
        extremes = {name: float(np.load(at / run[name])) for name in probe.extremes}
        for name in outputs:
            if first := next(probe.overflows(extremes, name), None):
                yield name, first


def _evaluated(
    space: Workspace, folder: RunFolder, proto: ModelProto, home: Path, reference: ReferenceRecord
) -> Outputs | None:
    """Return what onnx.reference gives, if the model is small and it is fit for its operators."""
    tensors = [folder.tensor_path(name) for each in reference.inputs for name in each.values()]
    room = _SMALL_BYTES - sum(path.stat().st_size for path in tensors)
    whole = editable(proto)
    if len(whole.graph.node) > _SMALL_NODES or not make_whole(whole, home, room):
        return None
    if suspects.misleads_the_evaluator(whole):
        return None
    with tempfile.TemporaryDirectory(dir=space.scratch, ignore_cleanup_errors=True) as scratch:
        model = Path(scratch, "model.onnx")
        model.write_bytes(whole.SerializeToString())
        inputs = [Path(scratch, f"{number}.npz") for number in range(len(reference.inputs))]
        for file, each in zip(inputs, reference.inputs, strict=True):
            file.write_bytes(npz_bytes({name: folder.array(t) for name, t in each.items()}))
        script, log = Path(__file__).with_name("evaluate.py"), Path(scratch, "log")
        if run_logged([sys.executable, script, model, *inputs], log, _EVALUATOR_SECONDS) != 0:
            return None
        found = []
        for file in inputs:
            with np.load(file) as arrays:
                found.append({name: folder.keep_array(arrays[name]) for name in arrays})
        return found
