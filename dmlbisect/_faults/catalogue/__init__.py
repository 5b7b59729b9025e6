"""The known faults. Each file of this folder holds one, as `FAULT`."""

import importlib
import pkgutil

from ..._util.errors import InputError
from ..._util.version import Version
from ..fault import KnownFault

_MODULES = (importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__))
FAULTS: tuple[KnownFault, ...] = (*sorted((m.FAULT for m in _MODULES), key=lambda f: f.id),)


def fault_named(name: str) -> KnownFault:
    for fault in FAULTS:
        if fault.id == name.strip().lower():
            return fault
    raise InputError(f"There is no fault {name!r}.\n`dmlbisect faults` lists them.")


def faults_of(directml: Version, onnxruntime: Version) -> list[KnownFault]:
    return [fault for fault in FAULTS if fault.affects(directml, onnxruntime)]
