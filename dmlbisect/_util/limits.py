"""Limit the size and the depth of what dmlbisect reads. docs/inputs.md lists the limits."""

import os
from contextlib import suppress
from pathlib import Path

from .errors import InputError
from .text import size

MODEL_FILE = 2**31 - 1  # This is protobuf's limit. External weights have none.
NODES = 2_000_000
INLINED = 200_000  # This counts the nodes of a function once for each call.
GROWTH = 400_000_000  # bytes that onnx may take, beyond what a graph of that size needs
NESTING = 30  # protobuf can't parse subgraphs that are nested much deeper.
INPUT_BYTES = 16_000_000_000  # This counts all input sets together, unpacked.
INPUT_JSON = 1_000_000_000
INPUT_SETS = 1000
SETTINGS_FILE = 10_000_000  # This applies to a pin file, nuget.config and pip.conf.
KIT_RESULT = 5_000_000  # This applies to the zip, and to what it unpacks to.
FEED_JSON = 64_000_000
PACKAGE = 2_000_000_000
PACKAGE_MEMBER = 512_000_000
WORKER_MEMORY = "DMLBISECT_WORKER_MEMORY"


def require_within(path: Path, limit: int, advice: str) -> None:
    if (found := path.stat().st_size) > limit:
        raise InputError(f"{path} has {size(found)}, over the limit of {size(limit)}.\n{advice}")


def worker_memory() -> int:
    """Return the most bytes that a worker may hold: by default, three quarters of the machine's."""
    import psutil

    if not (text := os.environ.get(WORKER_MEMORY)):
        return int(psutil.virtual_memory().total * 3 // 4)
    with suppress(ValueError, OverflowError):
        if (limit := int(float(text) * 1e9)) > 0:
            return limit
    raise InputError(f"{WORKER_MEMORY} is {text!r}.\nGive a number of GB above 0.")
