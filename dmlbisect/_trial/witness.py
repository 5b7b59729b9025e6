"""What the user's program got from a model. It outranks any replay."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .._application.session_options import SessionOptions
from .._formats.verdict import Verdict
from .setup import DEFAULT_SETTINGS, Setup


@dataclass(frozen=True)
class Witness:
    options: SessionOptions
    onnxruntime: str | None
    dll_sha256: str | None  # None if it is not known
    takes_provider_options: bool  # Only a provider that is added by its name does.
    failure: tuple[Verdict, str] | None  # an error or a crash, and what the program did in words
    # By the number of a set of inputs: the files of the outputs that the program got for it.
    outputs: Mapping[int, Mapping[str, Path]] = field(default_factory=dict)

    def is_about(self, setup: Setup, dll_sha256: str | None) -> bool:
        """Tell whether a trial has the program's own DLL and runtime, and its threads if any."""
        has_runtime = self.onnxruntime in (None, setup.loaded_release)
        has_threads = setup.own.has_threads or not self.options.has_threads
        return has_runtime and has_threads and self.dll_sha256 in (None, dll_sha256)

    def has_options_of(self, setup: Setup) -> bool:
        is_plain = setup.settings == DEFAULT_SETTINGS and not (setup.config or setup.size)
        return is_plain and setup.own == self.options
