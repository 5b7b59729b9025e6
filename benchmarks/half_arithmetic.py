"""Evaluates a model as a GPU might that adds fp16 products in fp16, one after another.

The software device adds them in fp32, so it never shows these errors. The operators here share
no code with the tool's own model of noise.
"""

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


class LayerNormalization(OpRun):
    """The specification has this computed in fp32, and onnx.reference does not."""

    def _run(self, x: Array, w: Array, b: Any = 0, **given: Any) -> tuple[Array]:
        axes = tuple(range(given["axis"] % x.ndim, x.ndim))
        centred = x - x.mean(axes, np.float32, keepdims=True)
        spread = np.sqrt(np.square(centred).mean(axes, keepdims=True) + given["epsilon"])
        return ((centred / spread).astype(x.dtype) * w + b,)


def in_half_arithmetic(model: Path, feed: Arrays) -> Arrays:
    session = ReferenceEvaluator(onnx.load(model), new_ops=[MatMul, Gemm, Conv, LayerNormalization])
    values = session.run(None, feed)
    return {name: np.asarray(v) for name, v in zip(session.output_names, values, strict=True)}
