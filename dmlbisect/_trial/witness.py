"""What the user's program got from a model. It outranks any replay."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .._application.session_options import SessionOptions
from .._formats.verdict import Verdict
from .setup import DEFAULT_SETTINGS, Setup


@dataclass(frozen=True)
class Witness:
    options: SessionOptions
    runtimes: Collection[str]  # the program's onnxruntime, and any that stands in for it
    dlls: Collection[str]  # its DLL's SHA-256, and any release that stands in for it
    failure: tuple[Verdict, str] | None  # an error or a crash, and what the program did in words
    # By the number of a set of inputs: the files of the outputs that the program got for it.
    outputs: Mapping[int, Mapping[str, Path]] = field(default_factory=dict)

    def is_about(self, setup: Setup, dll_sha256: str | None) -> bool:
        """Tell whether a trial has the program's DLL and runtime, its threads and other models."""
        has_dll = dll_sha256 in self.dlls or setup.directml in self.dlls
        has_threads = setup.own.has_threads or not self.options.has_threads
        has_others = setup.own.together or not self.options.together
        return setup.loaded_release in self.runtimes and has_dll and has_threads and has_others

    def has_options_of(self, setup: Setup) -> bool:
        is_plain = setup.settings == DEFAULT_SETTINGS and not (setup.config or setup.size)
        return is_plain and setup.own == self.options
