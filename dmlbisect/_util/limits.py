"""How large and how deep what is read may be. docs/inputs.md lists them."""

from pathlib import Path

from .errors import InputError
from .text import size

MODEL_FILE = 2**31 - 1  # protobuf's own; external weights have no limit
NODES = 2_000_000
NESTING = 30  # of subgraphs; protobuf gives up soon after
INPUT_BYTES = 16_000_000_000  # of all sets together, unpacked
INPUT_JSON = 1_000_000_000
INPUT_SETS = 1000
SETTINGS_FILE = 10_000_000  # a pin file, nuget.config or pip.conf
FEED_JSON = 64_000_000
PACKAGE = 2_000_000_000
PACKAGE_MEMBER = 512_000_000


def require_within(path: Path, limit: int, advice: str) -> None:
    if (found := path.stat().st_size) > limit:
        raise InputError(f"{path} has {size(found)}, over the limit of {size(limit)}.\n{advice}")
