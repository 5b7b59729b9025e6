"""Evaluates a model as a GPU might that adds fp16 terms in fp16, one after another.

It does so in products, reductions, norms and the softmax of attention. The software device adds
in fp32, so it never shows these errors. These operators share no code with the tool's own noise.
"""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from dmlbisect._model.inputs.arrays import Arrays

Array = NDArray[Any]

_RUN = 1024  # No GPU gives one thread more terms of a reduction than this.


class SumOverflowError(Exception):
    """A sum leaves the range of fp16. That is no rounding, so such a GPU is not a healthy one."""


def _product(a: Array, b: Array) -> Array:
    if a.dtype != np.float16:
        return np.asarray(a @ b)
    left, right = torch.tensor(a), torch.tensor(b)
    total = left[..., :1] * right[..., :1, :]
    for term in range(1, a.shape[-1]):
        total += left[..., term : term + 1] * right[..., term : term + 1, :]
    return np.asarray(total)


class MatMul(OpRun):
    def _run(self, a: Array, b: Array) -> tuple[Array]:
        return (_product(a, b),)


class Gemm(OpRun):
    def _run(self, a: Array, b: Array, c: Any = 0, **given: Any) -> tuple[Array]:
        product = _product(a.T if given["transA"] else a, b.T if given["transB"] else b)
        return ((given["alpha"] * product + given["beta"] * c).astype(a.dtype),)


class Conv(OpRun):
    def _run(self, x: Array, w: Array, b: Any = None, **given: Any) -> tuple[Array]:
        axes, groups = tuple(range(2, x.ndim)), given["group"]
        steps, gaps = (given[key] or [1] * len(axes) for key in ("strides", "dilations"))
        pads = np.reshape(given["pads"] or [0] * 2 * len(axes), (2, -1)).T
        spans = [(size - 1) * gap + 1 for size, gap in zip(w.shape[2:], gaps, strict=True)]
        taken: Any = (..., *(slice(None, None, n) for n in (*steps, *gaps)))
        padded = np.pad(x, [(0, 0), (0, 0), *pads])
        windows = np.lib.stride_tricks.sliding_window_view(padded, spans, axes)[taken]
        places = windows.shape[2 : x.ndim]
        columns = np.moveaxis(windows, axes, range(-len(axes), 0))
        columns = columns.reshape(len(x), groups, -1, int(np.prod(places)))
        y = _product(w.reshape(groups, len(w) // groups, -1), columns).reshape(len(x), -1, *places)
        return (y if b is None else y + b.reshape(-1, *[1] * len(axes)),)


def _total(x: Array, axes: Sequence[int]) -> Array:
    """Add runs of terms one after another, and then the sums of those runs. The axes stay."""
    axes = sorted(axis % x.ndim for axis in axes)
    kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    rows = np.moveaxis(x, axes, range(-len(axes), 0)).reshape(math.prod(kept), -1)
    runs = [rows[:, start : start + _RUN] for start in range(0, rows.shape[1], _RUN)]
    sums = np.stack([np.cumsum(run, 1, x.dtype)[:, -1] for run in runs], 1)
    total = np.cumsum(sums, 1, x.dtype)[:, -1]
    if np.isposinf(total).any():
        raise SumOverflowError
    return total.reshape(kept)


def _mean(x: Array, axes: Sequence[int]) -> Array:
    total = _total(x, axes)
    return (total.astype(np.float64) * total.size / x.size).astype(x.dtype)


def _reduced(reduce: Callable[..., Array], x: Array, axes: Any, keepdims: int) -> tuple[Array]:
    axes = range(x.ndim) if axes is None else [*map(int, axes)]
    result = reduce(x, axes)
    return (result if keepdims else result.squeeze((*axes,)),)


def _normalised(x: Array, axes: Sequence[int], epsilon: float) -> Array:
    centred = x - _mean(x, axes)
    spread = np.sqrt(_mean(np.square(centred), axes).astype(np.float32) + epsilon)
    return np.asarray(centred / spread, x.dtype)


class ReduceMean(OpRun):
    def _run(self, x: Array, axes: Any = None, **given: Any) -> tuple[Array]:
        return _reduced(_mean, x, axes, given["keepdims"])


class ReduceSum(OpRun):
    def _run(self, x: Array, axes: Any = None, **given: Any) -> tuple[Array]:
        return _reduced(_total, x, axes, given["keepdims"])


class ReduceL2(OpRun):
    def _run(self, x: Array, axes: Any = None, **given: Any) -> tuple[Array]:
        return (np.sqrt(_reduced(_total, np.square(x), axes, given["keepdims"])[0]),)


class GlobalAveragePool(OpRun):
    def _run(self, x: Array) -> tuple[Array]:
        return (_mean(x, range(2, x.ndim)),)


class Softmax(OpRun):
    def _run(self, x: Array, axis: int = -1) -> tuple[Array]:
        powers = np.exp(x - x.max(axis, keepdims=True))
        return (powers / _total(powers, [axis]),)


class LayerNormalization(OpRun):
    def _run(self, x: Array, w: Array, b: Any = 0, **given: Any) -> tuple[Array]:
        return (_normalised(x, range(given["axis"] % x.ndim, x.ndim), given["epsilon"]) * w + b,)


class InstanceNormalization(OpRun):
    def _run(self, x: Array, w: Array, b: Array, epsilon: float = 1e-5) -> tuple[Array]:
        shape = (-1, *[1] * (x.ndim - 2))
        return (_normalised(x, range(2, x.ndim), epsilon) * w.reshape(shape) + b.reshape(shape),)


_OPERATORS: list[type[OpRun]] = [
    *(Conv, Gemm, MatMul, GlobalAveragePool, ReduceL2, ReduceMean, ReduceSum),
    *(InstanceNormalization, LayerNormalization, Softmax),
]


def in_half_arithmetic(model: Path, feed: Arrays) -> Arrays:
    session = ReferenceEvaluator(onnx.load(model), new_ops=_OPERATORS)
    values = session.run(None, feed)
    return {name: np.asarray(v) for name, v in zip(session.output_names, values, strict=True)}
