"""Chooses the GPU."""

import platform
import subprocess
from collections.abc import Sequence
from dataclasses import replace

from .._application.session_file import FASTEST
from .._env.providers import CUDA, Provider
from .._util import InputError, MachineError, Version
from .._util.text import origin_of
from .._worker.protocol import Adapter

WARP = "warp"
_PICKS_THE_FASTEST = Version.parse("1.17.0")


def choose_adapter(
    adapters: Sequence[Adapter],
    asked: str | None,
    onnxruntime: Version,
    *,
    native: bool = False,
    real_name: str = "",
) -> tuple[Adapter, str]:
    """Return the adapter to run on, and the reason. `real_name` names the host's own device."""
    hardware = [adapter for adapter in adapters if not adapter.software]
    if (warp := warp_among(adapters)) and asked and asked.lower() in (WARP, str(warp.index)):
        return warp, f"WARP, given by {origin_of(asked, '--adapter')}"
    if warp and not hardware and asked in (None, FASTEST):
        return warp, "WARP, since Windows lists no GPU. It shows no fault of a GPU's driver"
    if not adapters:
        raise MachineError(
            "Windows lists no GPU here, and no software adapter.\n"
            "Install the GPU's driver, or run dmlbisect on the machine that shows the fault."
        )
    fastest = next((adapter for adapter in hardware if adapter.fastest), None)
    if asked == FASTEST:
        return fastest or hardware[0], f"the fastest GPU, given by {origin_of(asked, '--adapter')}"
    if asked is not None:
        real = [replace(a, name=real_name, vendor_id=0) if real_name else a for a in adapters]
        chosen = adapters[real.index(_named(real, asked))]
        return chosen, f"given by {origin_of(asked, '--adapter')}"
    if native:
        return hardware[0], "the first GPU, which an application takes by default"
    if onnxruntime < _PICKS_THE_FASTEST:
        return hardware[0], f"the first GPU, which onnxruntime {onnxruntime} takes by default"
    if fastest:
        return fastest, f"the fastest GPU, which onnxruntime {onnxruntime} takes by default"
    return hardware[0], "the first GPU, since Windows does not say which is the fastest"


def warp_among(adapters: Sequence[Adapter]) -> Adapter | None:
    return next((adapter for adapter in adapters if adapter.software), None)


def distinct(adapters: Sequence[Adapter], first: Adapter | None = None) -> list[Adapter]:
    """Return each hardware GPU once. Remote desktops and docks make Windows list a GPU twice."""
    kinds: dict[object, Adapter] = {}
    for adapter in [*([first] if first else []), *adapters]:
        if adapter is first or not adapter.software:
            kinds.setdefault(adapter.kind, adapter)
    return list(kinds.values())


def devices_of(provider: Provider) -> list[Adapter]:
    """List the devices of a provider that does not use DXGI."""
    if provider is not CUDA:
        return [Adapter(0, f"the CPU ({platform.machine()})", 0, 0, "none", False, True)]
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        done = subprocess.run(query, capture_output=True, text=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError):
        raise MachineError(
            "nvidia-smi finds no GPU here, so CUDA can't run.\n"
            "Install NVIDIA's driver, or run dmlbisect on the machine that shows the fault."
        ) from None
    rows = [line.rpartition(", ") for line in done.stdout.splitlines() if line]
    return [Adapter(n, row[0], 0x10DE, 0, row[2], False, n == 0) for n, row in enumerate(rows)]


def _named(adapters: Sequence[Adapter], asked: str) -> Adapter:
    found = [adapter for adapter in adapters if str(adapter.index) == asked]
    if not found and not (asked.isdecimal() and len(asked) < 3):  # "3060" is part of a name
        found = [a for a in adapters if asked.lower() in f"{a.name} {a.vendor}".lower()]
    if len(hardware := distinct(found)) == 1:
        return hardware[0]
    what = "several GPUs" if hardware else "no GPU"
    if found and not hardware:
        return found[0]
    every = [*distinct(adapters), *filter(None, [warp_among(adapters)])]
    choices = ", ".join(f"{adapter.index} ({adapter.name})" for adapter in every)
    raise InputError(
        f"The GPU {asked!r}, given by {origin_of(asked, '--adapter')}, matches {what}.\n"
        f"Give one of these indices as --adapter: {choices}."
    )
