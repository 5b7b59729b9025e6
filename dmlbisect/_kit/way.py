"""Reads from a machine's policy how the application has to run one model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

Gpu = tuple[int, int]  # its vendor and its device
Way = list[tuple[str, ...]]  # docs/formats.md describes its lines


def way_for(
    policy: Any, name: str, home: Path, here: Sequence[Gpu | None], theirs: Sequence[Gpu] | None
) -> Way:
    """Return no lines for the CPU.

    `here` are the GPUs in the order of this process, with None for a software adapter, and `theirs`
    in that of the application. Without those, an index may mean any GPU, so all have to agree.
    """
    entries = {(each["vendor_id"], each["device_id"]): each for each in policy["gpus"]}
    ways = {gpu: _lines(entry["models"].get(name, {}), home) for gpu, entry in entries.items()}
    default = policy["default"] or {}
    usual = default.get("vendor_id"), default.get("device_id")
    gpus = sorted(filter(None, here), key=lambda gpu: gpu != usual)
    if theirs is None and any(ways.get(gpu) != ways.get(gpus[0]) for gpu in gpus):
        return []
    order = here if theirs is None else theirs
    for gpu in (gpu for gpu in gpus if gpu in order):
        if (lines := ways.get(gpu)) is not None:
            return [*lines, ("adapter", str(order.index(gpu)))]
    return []


def _lines(advice: dict[str, Any], home: Path) -> Way | None:
    match advice:
        case {"use": "directml"}:
            return []
        case {"use": "cured-model", "file": file}:
            return [("file", str(home / file))]
        case {"use": "setting"}:
            lines: Way = [("entry", *each) for each in advice["session"].items()]
            lines += [("option", *each) for each in advice["provider_options"].items()]
            lines += [("level", advice["optimisation"])] if advice["optimisation"] else []
            return [*lines, ("lock",)] if advice["lock"] else lines
    return None
