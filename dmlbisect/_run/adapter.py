"""Chooses the GPU."""

from collections.abc import Sequence

from .._core.errors import InputError, MachineError
from .._core.version import Version
from .._worker.protocol import Adapter

_PICKS_THE_FASTEST = Version.parse("1.17.0")


def choose_adapter(
    adapters: Sequence[Adapter], asked: str | None, onnxruntime: Version
) -> tuple[Adapter, str]:
    """The adapter, and why it was taken."""
    hardware = [adapter for adapter in adapters if not adapter.software]
    if not hardware:
        raise MachineError(
            "Windows lists no GPU here, and onnxruntime refuses software adapters.\n"
            "Install the GPU's driver, or run dmlbisect on the machine that shows the fault."
        )
    if asked is not None:
        return _named(hardware, asked), "given by --adapter"
    if onnxruntime < _PICKS_THE_FASTEST:
        return hardware[0], f"the first, which onnxruntime {onnxruntime} takes by default"
    if fastest := next((adapter for adapter in hardware if adapter.fastest), None):
        return fastest, f"the fastest, which onnxruntime {onnxruntime} takes by default"
    return hardware[0], "the first, since Windows does not say which is the fastest"


def _named(hardware: Sequence[Adapter], asked: str) -> Adapter:
    found = [adapter for adapter in hardware if str(adapter.index) == asked]
    if not found and not (asked.isdecimal() and len(asked) < 3):  # "3060" is part of a name
        found = [adapter for adapter in hardware if asked.lower() in adapter.name.lower()]
    if len(found) != 1:
        choices = ", ".join(f"{adapter.index} ({adapter.name})" for adapter in hardware)
        raise InputError(
            f"--adapter {asked!r} fits {'several GPUs' if found else 'no GPU'}.\n"
            f"Give the index of one of these: {choices}."
        )
    return found[0]
