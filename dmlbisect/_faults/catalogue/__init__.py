"""The known faults. Each file of this folder holds one, as `FAULT`, and is named after its id."""

import pkgutil
from dataclasses import replace
from importlib import import_module

from ..._util import InputError, Version
from ..fault import KnownFault

_IDS = sorted(module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__))
FAULTS: tuple[KnownFault, ...] = tuple(
    replace(import_module(f".{id.replace('-', '_')}", __name__).FAULT, id=id) for id in _IDS
)


def fault_named(name: str) -> KnownFault:
    for fault in FAULTS:
        if fault.id == name.strip().lower():
            return fault
    raise InputError(f"There is no fault {name!r}.\n`dmlbisect faults` lists them.")


def faults_of(directml: Version, onnxruntime: Version, *, shared: bool = False) -> list[KnownFault]:
    """Return the faults of these releases. `shared` says that past and present are one buffer."""
    faults = (replace(f, runtime=onnxruntime) for f in FAULTS if f.affects(directml, onnxruntime))
    return [fault for fault in faults if not (shared and fault.spares_shared_buffers)]


def is_catalogued(name: str) -> bool:
    return name in _IDS
