"""Find the first DirectML release on which an ONNX model goes wrong.

The names here are the whole public API. All modules below are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._api import fix, run, scan
    from ._formats.cure import Change, FixResult, Remaining
    from ._formats.result import Interval, Result, Results, Trial
    from ._formats.scan import KnownMatch, ScanResult, Unread
    from ._util.errors import DmlBisectError, InputError, MachineError

__all__ = ["DmlBisectError", "InputError", "MachineError", "fix", "run", "scan"]
__all__ += ["Interval", "Result", "Results", "Trial"]
__all__ += ["Change", "FixResult", "KnownMatch", "Remaining", "ScanResult", "Unread"]
# Each is imported when a name is first used, so that a command loads only what it needs.
_HOMES = ("_util.errors", "_formats.scan", "_formats.result", "_formats.cure", "_api")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home in _HOMES if name in __all__ else ():
            if hasattr(module := import_module(f"{__name__}.{home}"), name):
                return getattr(module, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
