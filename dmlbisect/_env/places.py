"""The flags that say where things are."""

from dataclasses import dataclass
from pathlib import Path

from .._util import InputError
from .._util.text import flag_words


@dataclass(frozen=True)
class Places:
    """Where releases come from, and where the user's own setup is."""

    sources: tuple[str, ...] = ()
    dlls: tuple[Path, ...] = ()
    python: Path | None = None
    app_dir: Path | None = None
    offline: bool = False
    cache: Path | None = None
    packed: Path | None = None  # in a kit: the cache that came with it, which holds its one runtime
    cpu_library: Path | None = None  # in a kit with no wheel: the application's onnxruntime DLL
    loaded_dll: Path | None = None  # the DLL that a captured program had, if not its folder's

    def __post_init__(self) -> None:
        if self.python and self.app_dir:
            raise InputError("--python and --dir both name your setup.\nGive only one of them.")

    def own_setup(self) -> list[str]:
        """Return the arguments that lead another command to the same setup and cache."""
        flags = (("--python", self.python), ("--dir", self.app_dir), ("--cache", self.cache))
        return flag_words(flags)
