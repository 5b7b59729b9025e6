"""Provide the errors, files, processes, text and versions that every package needs."""

from .errors import DmlBisectError, InputError, MachineError, NoAnswer, OutOfTime, TooManyResets
from .progress import Progress
from .text import counted, listed, listed_briefly
from .version import Version

__all__ = ["DmlBisectError", "InputError", "MachineError", "NoAnswer", "Progress", "Version"]
__all__ += ["OutOfTime", "TooManyResets", "counted", "listed", "listed_briefly"]
