"""Checks that a DirectML release can work in the user's environment or application."""

from ..._env import history
from ..._env.pe import machine_of
from ..._env.sandbox.installed import Installed
from ..._util import InputError, Version, files
from .slot import Slot


def slot_of(target: Installed) -> Slot:
    marks = [*map(files.digest, target.binaries), *filter(None, [target.onnxruntime])]
    return Slot(target.place, files.text_digest(*marks) if marks else "")


def require_fit(target: Installed, release: Version) -> None:
    for binary in filter(lambda file: file.is_file(), target.binaries or [target.place]):
        if (machine := machine_of(binary)) not in (None, "x64"):
            raise InputError(
                f"{binary} is built for {machine}, and dmlbisect pins only x64 DLLs.\n"
                f"Take the {machine} DirectML.dll from NuGet's Microsoft.AI.DirectML {release}."
            )
    oldest = history.series_of(target.onnxruntime).oldest_directml if target.onnxruntime else None
    if oldest and release < oldest:
        raise InputError(
            f"onnxruntime {target.onnxruntime} can't make a device with DirectML {release}.\n"
            f"Pin {oldest} or later."
        )
