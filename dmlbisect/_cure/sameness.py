"""Tells whether a changed model gives the original's outputs on the CPU, for one set of inputs."""

import math
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._formats.verdict import Verdict
from .._judge.noise import distance, length, rms_size, sizes_of
from .._model.inputs.arrays import Array, Arrays
from .._model.model import Model
from .._trial.compute import keep_inputs
from .._trial.conversion import judge_on_cpu
from .._trial.log.folder import RunFolder
from .._trial.make_case import make_case
from .._trial.reference import Reference
from .._util import DmlBisectError, Progress
from .draft import ModelToCure

_STEPS = {2: 1, 4: 16, 8: 16}  # By the bytes of a float: how many of its steps count as equal.
_MOST_NOISE = 2.0**-3  # More than this share excuses nothing without the judge.


def is_close(old: Array, new: Array, usual: float = 0) -> bool:
    """Tell whether each element is within a few steps of its size, plus a `usual` one."""
    if (old.shape, old.dtype) != (new.shape, new.dtype) or old.dtype.kind != "f":
        return old.dtype == new.dtype and np.array_equal(old, new)
    steps = _STEPS[old.dtype.itemsize] * float(np.finfo(old.dtype).eps)
    with np.errstate(all="ignore"):
        return np.array_equal(old, new) or np.allclose(old, new, steps, steps * usual, True)


class NoiseSize(NamedTuple):
    """The size of an output's noise, as shares of the output's RMS size."""

    rms: float
    largest: float


def noises_of(reference: Reference) -> dict[str, NoiseSize]:
    """Return the least noise that each output of floats has on the user's inputs."""
    found: dict[str, NoiseSize] = {}
    for output in (
        () if reference.tolerance or reference.record.noise_problem else reference.outputs()
    ):
        if (own := reference.of(output)).is_float and own.rms_size:
            sizes = rms_size(own.noise.amplitude), own.noise.largest()
            spread = NoiseSize(*(min(size / own.rms_size, _MOST_NOISE) for size in sizes))
            found[output.name] = min(spread, found.get(output.name, spread))
    return found


def relative_gap(old: Array, new: Array, noise: NoiseSize | None = None) -> float:
    """Return the length of the difference by that of `old`: 0 if close, and Inf if unlike.

    It is close too if it is well below the `noise`, both as a whole and in each element.
    """
    if is_close(old, new):
        return 0
    if (old.shape, old.dtype) != (new.shape, new.dtype):
        return math.inf
    gaps, size = distance(old.ravel(), new.ravel()), length(sizes_of(old.ravel())) or 1
    if not np.isfinite(gaps).all():
        return math.inf
    gap, largest = length(gaps) / size, float(gaps.max()) * math.sqrt(old.size) / size
    return 0 if noise and 2 * gap < noise.rms and largest < noise.largest else gap


def within_noise(to_cure: ModelToCure, original: Model, changed: Path, arrays: Arrays) -> Verdict:
    """Judge the changed model as a trial is judged, against the original and its noise."""
    space, runner, tolerance = to_cure.space, to_cure.runner, to_cure.case.reference.tolerance
    with (
        tempfile.TemporaryDirectory(dir=space.scratch) as scratch,
        RunFolder.open(Path(scratch), Progress()) as folder,
        suppress(DmlBisectError),
    ):
        inputs = keep_inputs(folder, [arrays])
        case = make_case(space, runner, folder, original, inputs, to_cure.source, tolerance)
        return judge_on_cpu(runner, case, changed, to_cure.source).verdict
    return Verdict.UNTESTABLE
