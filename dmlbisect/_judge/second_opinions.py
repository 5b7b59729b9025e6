"""Computes a model's outputs in other ways, since the CPU can be the wrong side."""

import filecmp
from collections.abc import Sequence

from onnx import ModelProto, TensorProto

from .._model.edit import copied, editable
from .._model.precision import widen
from .._model.suspects import misleads_the_evaluator, with_nan_cast_to_zero
from .._model.types import HALVES
from .._model.weights import make_whole
from .._model.wide_sums import with_wide_sums
from .._trial.feeds import Feed
from .cpu import Cpu, RunFiles, for_reference

WIDER = "the CPU with its sums in fp64"
EVALUATOR = "onnx.reference"
_PLAIN = "the CPU without optimisations"
_ZEROED = "the CPU with 0 for a NaN that is cast to an integer, which ONNX leaves undefined"
_SMALL_BYTES, _SMALL_NODES = 4_000_000, 1000  # of a model for the evaluator, with its values


def second_opinions(cpu: Cpu, model: ModelProto, feeds: Sequence[Feed]) -> dict[str, RunFiles]:
    """Return the runs of each way that works for this model."""
    exact = for_reference(model)
    in_fp32 = editable(exact)
    widen(in_fp32, HALVES, TensorProto.FLOAT)
    models = {
        _PLAIN: exact,
        _ZEROED: with_nan_cast_to_zero(exact),
        WIDER: with_wide_sums(in_fp32),
    }
    found = {way: cpu.run(each, feeds, optimised=False) for way, each in models.items() if each}
    if _are_same(found.get(_ZEROED, []), found[_PLAIN]):
        found.pop(_ZEROED, None)
    found[EVALUATOR] = _evaluated(cpu, in_fp32, feeds, found[_PLAIN])
    return {way: runs for way, runs in found.items() if runs}


def _are_same(runs: RunFiles, others: RunFiles) -> bool:
    files_of = ([file for run in each for file in run.values()] for each in (runs, others))
    return all(filecmp.cmp(a, b, shallow=False) for a, b in zip(*files_of, strict=False))


def _evaluated(cpu: Cpu, model: ModelProto, feeds: Sequence[Feed], like: RunFiles) -> RunFiles:
    """Return what onnx.reference gives, if the model is small and it is fit for its operators."""
    tensors = [file for each in (*feeds, *like) for file in each.values()]
    room = _SMALL_BYTES - sum(file.stat().st_size for file in tensors)
    whole = copied(model)
    if len(whole.graph.node) > _SMALL_NODES or misleads_the_evaluator(whole):
        return []
    if not make_whole(whole, cpu.folder, room):
        return []
    return cpu.runner.evaluator.run(whole, feeds, cpu.new_folder())
