"""Rounding-sized changes to inputs and weights. How far they move the outputs is the noise."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper

from . import graph
from .external import bring_in, send_out
from .model import Model, load

# Smaller constants are exponents, resize scales and limits, where any change is a real one.
_SMALLEST_WEIGHT = 16
_SHAKEN = (TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)
_INLINE_BYTES = 1 << 16


def shake(array: NDArray[Any], epsilon: float, seed: int, sign: int) -> NDArray[Any]:
    """Scales each float at random. Whole numbers stay: they are exact, and often masks or ids."""
    if array.dtype.kind != "f":
        return array
    # A half has too few bits for more than one step; a single needs several to show anything.
    reach = max(epsilon, 2.0**-20)
    factor = 1 + sign * reach * np.random.default_rng(seed).uniform(-1, 1, array.shape)
    with np.errstate(all="ignore"):
        moved = np.asarray(array * factor).astype(array.dtype)
        return np.where((array == np.rint(array)) | ~np.isfinite(moved), array, moved)


def write_shaken_model(model: Model, sign: int, folder: Path) -> Path:
    """Copies the model into `folder` with shaken weights. The two signs mirror each other."""
    proto = load(model.path)
    with (folder / "weights").open("wb") as weights:
        for seed, tensor in enumerate(graph.all_tensors(proto)):
            bring_in(tensor, model.path.parent)
            if tensor.data_type in _SHAKEN and np.prod(tensor.dims) >= _SMALLEST_WEIGHT:
                array = shake(numpy_helper.to_array(tensor), model.arithmetic.epsilon, seed, sign)
                tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
            send_out(tensor, weights, "weights", _INLINE_BYTES)
    path = folder / "model.onnx"
    path.write_bytes(proto.SerializeToString())
    return path
