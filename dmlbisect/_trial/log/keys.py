"""The text from which the keys of logged work are made.

Run folders hold digests of this text, so any change to it drops the work that users have stored.
It looks like Python because format 1 was written that way, and it depends on no class's name.
"""

import os

from ..._formats.difference import Tolerance
from ..setup import Setup

_SPELT = {"free_dims": "{!r}", "io_binding": " bound"}  # Any other option goes by its name.


def conditions_text(setup: Setup, dll_sha256: str | None) -> str:
    """Spell out every part of a setup that a trial's outputs depend on."""
    session, first = setup.session, ("config", "provider", "optimisation", "backend")
    config, provider, level, backend = map(session.pop, first)
    parts = ", ".join(map(repr, (setup.onnxruntime, dll_sha256, *setup.adapter.identity)))
    text = (
        f"({parts}, Settings(config={config!r}, provider={provider!r}, "
        f"optimisation={level!r}, timed=False, backend={backend!r}))"
    )
    later = (_SPELT.get(n, " {name}={!r}").format(v, name=n) for n, v in session.items() if v)
    return text + "".join(later) + _library_text(setup)


def setup_text(setup: Setup) -> str:
    gpu = setup.adapter
    return (
        f"Setup(onnxruntime={setup.onnxruntime!r}, directml={setup.directml!r}, "
        f"adapter=Adapter(index={gpu.index}, name={gpu.name!r}, vendor_id={gpu.vendor_id}, "
        f"device_id={gpu.device_id}, driver={gpu.driver!r}, software={gpu.software}, "
        f"fastest={gpu.fastest}), settings={setup.settings!r}, size={setup.size}, "
        f"provider={setup.provider!r})"
    ) + "".join([*map("=".join, setup.config), *setup.own.flags, _library_text(setup)])


def _library_text(setup: Setup) -> str:
    return f" library={setup.library.sha256}" if setup.library else ""


def environment_text() -> list[str]:
    """Spell out the environment variables that change a trial's outputs, where they are set."""
    tf32 = os.environ.get("NVIDIA_TF32_OVERRIDE", "0")
    return [f"NVIDIA_TF32_OVERRIDE={tf32}"] if tf32 != "0" else []


def tolerance_text(tolerance: Tolerance | None) -> str | None:
    return f"Tolerance(rtol={tolerance.rtol}, atol={tolerance.atol})" if tolerance else None
