"""Rounding-sized changes to inputs and weights. How far they move the outputs is the noise."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from . import graph
from .external import bring_in, is_large, pieces_of, send_out
from .light import LARGE, load_light
from .model import Model

# Smaller constants are exponents, resize scales and limits, where any change is a real one.
_SMALLEST_WEIGHT = 16
_SHAKEN = (TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)


def shake(
    array: NDArray[Any], epsilon: float, seed: int | Sequence[int], sign: int
) -> NDArray[Any]:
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
    proto, home, epsilon = load_light(model.path), model.path.parent, model.arithmetic.epsilon

    def moved(pieces: Iterable[bytes], kind: int, seed: int) -> Iterator[bytes]:
        dtype = helper.tensor_dtype_to_np_dtype(kind)
        for number, piece in enumerate(pieces):
            yield shake(np.frombuffer(piece, dtype), epsilon, (seed, number), sign).tobytes()

    with (folder / "weights").open("wb") as weights:
        for seed, tensor in enumerate(graph.all_tensors(proto)):
            shaken = tensor.data_type in _SHAKEN and np.prod(tensor.dims) >= _SMALLEST_WEIGHT
            if is_large(tensor, LARGE):
                data = pieces_of(tensor, home)
                data = moved(data, tensor.data_type, seed) if shaken else data
                send_out(tensor, data, weights, "weights")
                continue
            bring_in(tensor, home)
            if shaken:
                array = shake(numpy_helper.to_array(tensor), epsilon, seed, sign)
                tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    path = folder / "model.onnx"
    path.write_bytes(proto.SerializeToString())
    return path
