"""One set of inputs, and writing it."""

import io
import zipfile
from collections.abc import Mapping
from typing import Any

from numpy.lib.format import write_array
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
HOW_TO_SAVE = 'numpy.savez("inputs.npz", **feed), where feed is what you pass to session.run'


def npz_bytes(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """Unlike numpy.savez, this takes any name, and gives the same bytes each time."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            large = array.nbytes > 1 << 30
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=large) as member:
                write_array(member, array, allow_pickle=False)
    return buffer.getvalue()
