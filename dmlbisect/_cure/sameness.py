"""Tells whether a changed model gives the original's outputs on the CPU, for one set of inputs."""

import math
from functools import partial

import numpy as np
from onnx import ModelProto

from .._formats.tensor import Array
from .._formats.verdict import Verdict
from .._judge.closeness import like_rounding
from .._judge.cpu import cpu_for, for_reference
from .._judge.expectation import Expectation, ValueAt
from .._judge.judgement import summed_up
from .._judge.noise import distance, length, sizes_of
from .._judge.outputs import judge_outputs
from .._judge.quick import is_close
from .._judge.stages import exposing
from .._model.inputs.arrays import Arrays
from .._trial.feeds import save_feed
from .draft import ModelToCure

LEAST_SECONDS = 20  # that a run of drawn inputs gets. Some empty ones hang the CPU.
_STEPS = {2: 1, 4: 16, 8: 16}  # By the bytes of a float: how many of its steps count as equal.


def is_equal(old: Array, new: Array, usual: float = 0) -> bool:
    """Tell whether each element is within a few steps of its size, plus a `usual` one."""
    if (old.shape, old.dtype) != (new.shape, new.dtype) or old.dtype.kind != "f":
        return old.dtype == new.dtype and np.array_equal(old, new)
    steps = _STEPS[old.dtype.itemsize] * float(np.finfo(old.dtype).eps)
    with np.errstate(all="ignore"):
        return np.array_equal(old, new) or np.allclose(old, new, steps, steps * usual, True)


def relative_gap(old: Array, new: Array) -> float:
    """Return the length of the difference by that of `old`: 0 if it is rounding, Inf if unlike."""
    if is_equal(old, new) or is_close(new, old, like_rounding(_step_of(old))):
        return 0
    if (old.shape, old.dtype) != (new.shape, new.dtype):
        return math.inf
    gaps, size = distance(old.ravel(), new.ravel()), length(sizes_of(old.ravel())) or 1
    return length(gaps) / size if np.isfinite(gaps).all() else math.inf


def _step_of(array: Array) -> float:
    return float(np.finfo(array.dtype).eps) / 2 if array.dtype.kind == "f" else 0


def within_noise(
    to_cure: ModelToCure,
    models: tuple[ModelProto, ModelProto],
    feed: Arrays,
    old: Arrays,
    new: Arrays,
) -> Verdict:
    """Judge the `new` outputs of a changed model as a trial's, against the `old` of the original.

    A second opinion is no excuse here, since the user has the CPU's result today.
    """
    original, changed = models
    with cpu_for(to_cure.runner, to_cure.case) as cpu:
        expected, given = (
            {ValueAt(0, n): array for n, array in each.items()} for each in (old, new)
        )
        whole = Expectation(cpu, original, {0: save_feed(feed, cpu.new_folder(), "0")}, expected)
        expose = exposing(cpu, partial(for_reference, changed), cpu.job)
        found = judge_outputs(whole, given, expose, to_cure.case.reference.tolerance)
    if any(each.is_disputed for each in found.values()):
        return Verdict.WRONG
    return summed_up({value.name: each for value, each in found.items()}).verdict
