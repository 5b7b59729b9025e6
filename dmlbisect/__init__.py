"""Find the first DirectML release on which an ONNX model goes wrong.

The names here are the whole public API. All modules below are private.
"""

from ._api import fix, run, scan
from ._faults.result import KnownMatch, ScanResult, Unread
from ._trial.log.cure import Change, FixResult, Remaining
from ._trial.log.result import Interval, Result, Trial
from ._util.errors import DmlBisectError, InputError, MachineError

__all__ = [
    "Change",
    "DmlBisectError",
    "FixResult",
    "InputError",
    "Interval",
    "KnownMatch",
    "MachineError",
    "Remaining",
    "Result",
    "ScanResult",
    "Trial",
    "Unread",
    "fix",
    "run",
    "scan",
]
