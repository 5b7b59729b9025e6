"""Runs the check in a process of its own, so that any end of it leaves a result and a policy.

It uses only Python's own modules, and returns at once while the last answer holds.
"""

import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._worker.adapters import list_adapters
from .layout import MANIFEST, NOT_STARTED, POLICY, RESULT, application_folders

HOME = Path(sys.executable).parents[1]
CANNOT_RUN, INTERRUPTED = 3, 130
_MOST_STARTS = 2  # A check that was cut off so often may be what stops the machine.


def manifest() -> Any:
    return json.loads((HOME / MANIFEST).read_bytes())


def policy_in(out: Path) -> Any:
    with suppress(OSError, ValueError):
        if isinstance(found := json.loads((out / POLICY).read_bytes()), dict):
            return found
    return {}


def earlier_check(out: Path, key: str) -> dict[str, Any]:
    """Return the state of the last check, if all that it rests on is as it was."""
    with suppress(LookupError, TypeError, ValueError, AttributeError):
        found = policy_in(out)["check"]
        is_same = all(digest_of(Path(file)) == was for file, was in found["files"].items())
        if found["key"] == key and is_same:
            return {"starts": int(found["starts"]), "exit_code": found["exit_code"]}
    return {"starts": 0, "exit_code": None}


def is_settled(earlier: dict[str, Any]) -> bool:
    return earlier["exit_code"] is not None or bool(earlier["starts"] >= _MOST_STARTS)


def key_of(more: Sequence[Path] = ()) -> str:
    """The manifest has the digests of all that the kit holds, dmlbisect included."""
    gpus = [adapter.identity for adapter in list_adapters()]
    digests = [digest_of(file) for file in (HOME / MANIFEST, *_outside_files(), *more)]
    return hashlib.sha256(ascii([gpus, platform.version(), digests]).encode()).hexdigest()


def checked(out: Path, key: str, words: Sequence[str], *, silent: bool = False) -> int:
    """Return the exit code of the check. With any but a verdict's, the policy says CPU."""
    earlier = earlier_check(out, key)
    starts = 1 if earlier["exit_code"] is not None else earlier["starts"] + 1
    state: dict[str, Any] = {"key": key, "starts": starts, "exit_code": None, "files": {}}
    shutil.copyfile(HOME / NOT_STARTED / RESULT, out / RESULT)
    say_cpu(out, state)
    command = [sys.executable, "-X", "utf8", "-m", "dmlbisect._kit.check", str(out), *words]
    stream = subprocess.DEVNULL if silent else None
    try:
        code = subprocess.call(command, stdout=stream, stderr=stream)
    except KeyboardInterrupt:
        code = INTERRUPTED
    left = policy_in(out).get("check", state)
    if left["exit_code"] is not None:
        return int(left["exit_code"])
    say_cpu(out, left)
    return INTERRUPTED if code == INTERRUPTED else CANNOT_RUN


def say_cpu(out: Path, state: dict[str, Any]) -> None:
    policy = policy_in(HOME / NOT_STARTED) | {"check": state}
    (partial := out / f"{os.getpid()}.part").write_text(json.dumps(policy, indent=1))
    partial.replace(out / POLICY)


def digest_of(file: Path) -> str | None:
    with suppress(OSError), file.open("rb") as content:
        state = hashlib.sha256()
        while piece := content.read(1 << 20):
            state.update(piece)
        return state.hexdigest()
    return None


def _outside_files() -> Iterator[Path]:
    """Yield each place from which a DLL of Windows or of the application may be loaded."""
    about, system = manifest(), Path(os.environ.get("SYSTEMROOT", ""), "System32")
    folders, library = [*application_folders(HOME)], about["library"]
    own = [folder / name for folder in folders for name in (library, about["loaded_dll"]) if name]
    yield from own
    for folder in dict.fromkeys([system, *folders, *(file.parent for file in own)]):
        yield from (folder / "DirectML.dll", folder / "msvcp140.dll")
