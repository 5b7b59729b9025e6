"""Find the first DirectML release on which an ONNX model goes wrong.

The names here are the whole public API. All modules below are private.
"""

from ._api import run
from ._trial.log.result import Interval, Result, Trial
from ._util.errors import DmlBisectError, InputError, MachineError

__all__ = ["DmlBisectError", "InputError", "Interval", "MachineError", "Result", "Trial", "run"]
