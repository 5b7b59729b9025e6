"""Changes the values of generated inputs, for a model that shows nothing on normal ones."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from .arrays import Array, Arrays


@dataclass(frozen=True)
class ValueKind:
    words: str
    of_normal: Callable[[Array], Array]


def _from_0_to_1(normal: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-1.7 * normal)))


VALUE_KINDS = (
    ValueKind("normal values", lambda normal: normal),
    ValueKind("values from 0 to 1", _from_0_to_1),
    ValueKind("values from 1 to 255", lambda normal: 1 + 254 * _from_0_to_1(normal)),
    ValueKind("values of about 10", lambda normal: 10 * normal),
    ValueKind("values of about 0.02", lambda normal: normal / 50),
)


def of_kind(arrays: Arrays, kind: ValueKind) -> Arrays:
    """Change each input of normal values. Masks, scales and empty caches are as they should be."""
    found = dict(arrays)
    for name, array in arrays.items():
        if array.dtype.kind == "f" and array.size and array.min() < 0:
            found[name] = kind.of_normal(array.astype(np.float32)).astype(array.dtype)
    return found


def with_padding(arrays: Arrays, given: Collection[str]) -> Arrays:
    """Leave the last position out of each generated mask."""
    found = dict(arrays)
    for name, array in arrays.items():
        if "mask" in name.lower() and name not in given and array.ndim and array.shape[-1] > 1:
            found[name] = array.copy()
            found[name][..., -1] = 0
    return found
