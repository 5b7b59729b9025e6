"""What the helpers of an application start. It prints how to run a model, or nothing for the CPU.

It uses only Python's own modules.
"""

import argparse
import hashlib
import itertools
import os
import sys
import tempfile
from pathlib import Path, PurePath
from typing import Any

from .._worker.adapters import list_adapters
from . import guard
from .way import Gpu, Way, way_for


def main() -> Way:
    parser = argparse.ArgumentParser()
    parser.add_argument("model", type=Path)
    parser.add_argument("--gpus", type=_gpus, help="as the application sees them: 10de:2484,...")
    parser.add_argument("--onnxruntime", help="the release of a Python application")
    parser.add_argument("--dll", type=Path, help="its DirectML.dll")
    given, about = parser.parse_args(), guard.manifest()
    if given.onnxruntime not in (None, about["onnxruntime"]):
        return []
    if not (name := _name_of(given.model, about["models"])):
        return []
    (out := _folder_for(name)).mkdir(parents=True, exist_ok=True)
    key = guard.key_of([given.model, *filter(None, [given.dll])])
    if not guard.is_settled(state := guard.earlier_check(out, key)):
        words = ["--quiet", "--only", name, str(given.model)]
        guard.checked(
            out, key, words + (["--dll", str(given.dll)] if given.dll else []), silent=True
        )
        state = guard.earlier_check(out, key)
    if state["exit_code"] is None:
        return []
    here = [None if each.software else (each.vendor_id, each.device_id) for each in list_adapters()]
    return way_for(guard.policy_in(out), name, guard.HOME, here, given.gpus)


def _gpus(text: str) -> list[Gpu]:
    pairs = (each.split(":") for each in text.split(",") if each)
    return [(int(vendor, 16), int(device, 16)) for vendor, device in pairs]


def _name_of(file: Path, models: list[Any]) -> str | None:
    """Know a model by the end of its path, which an update keeps, or else by its contents."""

    def likeness(model: Any) -> int:
        paths = PurePath(str(file).lower()), PurePath((model["source"] or "").lower())
        pairs = zip(*(path.parts[::-1] for path in paths), strict=False)
        return len([*itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)])

    if likeness(best := max(models, key=likeness)):
        return str(best["name"])
    digest = guard.digest_of(file)
    return next((model["name"] for model in models if model["file_sha256"] == digest), None)


def _folder_for(name: str) -> Path:
    """An installed application may not write in its own folder."""
    kit = hashlib.sha256(os.fsencode(guard.HOME)).hexdigest()[:12]
    return Path(os.environ.get("LOCALAPPDATA") or tempfile.gettempdir(), "dmlbisect-kit", kit, name)


if __name__ == "__main__":
    sys.stdout.buffer.write("".join("\t".join(line) + "\n" for line in main()).encode())
