"""Converts an array to the type that the model takes, unless that would change its values."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper

_NUMBERS = "fiub"
BFLOAT16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)


class Unconvertible(Exception):
    """An array does not fit its input. The message continues a sentence after the input's name."""


def type_name(array: NDArray[Any]) -> str:
    if array.dtype == np.dtype("V2"):  # This is how NumPy saves bfloat16.
        return "bfloat16"
    return "str" if array.dtype.kind == "U" else array.dtype.name


def held_as(values: ArrayLike, dtype: str) -> NDArray[Any]:
    """Round to `dtype`. A bfloat16 is held in a float32, which NumPy can save."""
    if dtype == "bfloat16":
        return np.asarray(values).astype(BFLOAT16).astype(np.float32, order="C")
    return np.asarray(values).astype(dtype)


def converted(array: NDArray[Any], dtype: str) -> NDArray[Any]:
    """Return the array as `dtype`, in native byte order and in C order."""
    was = type_name(array)
    if was == "bfloat16" or (was, dtype) == ("uint16", "bfloat16"):  # The numbers are its bits.
        array = (converted(array, was) if was == "uint16" else array).view(BFLOAT16)
        return converted(array.astype(np.float32), dtype)
    if dtype == "bfloat16":
        return held_as(converted(array, "float32"), dtype)
    if was == dtype:
        return array.astype(array.dtype.newbyteorder("="), order="C", copy=False)
    if dtype == "str" and array.dtype.kind == "S":
        try:
            return np.array(np.char.decode(array, "utf-8"), order="C")
        except UnicodeDecodeError:
            raise Unconvertible("holds bytes that are not UTF-8") from None
    if array.dtype.kind not in _NUMBERS or np.dtype(dtype).kind not in _NUMBERS:
        raise Unconvertible(f"has type {was}, not {dtype}")
    with np.errstate(all="ignore"):
        result = array.astype(dtype, order="C")
        if array.dtype.kind == result.dtype.kind == "f":
            changed, how = np.isinf(result) & np.isfinite(array), "overflows"
        else:
            # Converting back shows lost digits, and comparing shows a number that wrapped around.
            changed, how = (result.astype(array.dtype) != array) | (result != array), "changes"
            changed |= _out_of_range(array, result.dtype) | _out_of_range(result, array.dtype)
    if changed.any():
        at = [int(n) for n in np.unravel_index(changed.argmax(), changed.shape)]
        raise Unconvertible(f"has type {was}, and its {array[tuple(at)]} at {at} {how} as {dtype}")
    return result


def _out_of_range(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[np.bool_]:
    """Mark the floats outside an integer type's range, which some processors clamp in a cast."""
    if values.dtype.kind != "f" or dtype.kind not in "iu":
        return np.zeros(values.shape, bool)
    wide, limits = values.astype(np.float64), np.iinfo(dtype)
    return np.asarray((wide >= float(limits.max + 1)) | (wide < float(limits.min)))
