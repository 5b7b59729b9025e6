"""Detect damage to a folder of the cache, such as a file that a virus scanner removed."""

import base64
import csv
import json
import os
from contextlib import suppress
from pathlib import Path

from ..._util import files

_SEAL = "seal.json"


def seal(folder: Path) -> None:
    found = {}
    for top, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != "__pycache__"]
        for path in (os.path.join(top, name) for name in names if name != _SEAL):
            found[os.path.relpath(path, folder)] = _stamp(path)
    files.write(folder / _SEAL, json.dumps(found).encode())


def is_sealed(folder: Path) -> bool:
    """Return whether each file still has the size and the time that `seal` recorded."""
    with suppress(OSError, ValueError, AttributeError):
        sealed = json.loads((folder / _SEAL).read_bytes())
        return all(_stamp(os.path.join(folder, name)) == was for name, was in sealed.items())
    return False


def matches_records(site: Path) -> bool:
    """Check each file against its wheel's RECORD, which is far slower than `is_sealed`."""
    wheels = list(site.glob("*.dist-info"))
    with suppress(OSError, ValueError, csv.Error):
        return bool(wheels) and all(_matches(site, wheel / "RECORD") for wheel in wheels)
    return False


def _matches(site: Path, record: Path) -> bool:
    """Check the hashes in one RECORD. importlib.metadata would skip the missing files."""
    rows = filter(None, csv.reader(record.read_text("utf-8").splitlines()))
    hashes = {name: checksum for name, checksum, _ in rows if checksum and name[:2] != ".."}
    return bool(hashes) and all(
        files.holds(site / name, base64.urlsafe_b64decode(f"{checksum[7:]}==").hex())
        for name, checksum in hashes.items()
    )


def _stamp(path: str) -> list[int]:
    state = os.lstat(path)
    return [state.st_size, state.st_mtime_ns]
