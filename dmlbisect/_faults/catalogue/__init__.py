"""The known faults. Each file of this folder holds one, as `FAULT`."""

import importlib
import pkgutil

from ..._util.version import Version
from ..fault import KnownFault

FAULTS: tuple[KnownFault, ...] = tuple(
    importlib.import_module(f"{__name__}.{module.name}").FAULT
    for module in pkgutil.iter_modules(__path__)
)


def faults_of(directml: Version, onnxruntime: Version) -> list[KnownFault]:
    return [fault for fault in FAULTS if fault.affects(directml, onnxruntime)]
