"""Builds the native recorder, and the launcher that loads it into a program."""

from pathlib import Path

from ...._env.compiler import compile_for_windows
from ...._env.workspace import Workspace
from ...._util import files

RECORDER, LAUNCHER = "dmlbisect-recorder.dll", "dmlbisect-launcher.exe"
_HERE = Path(__file__).parent
# A hook takes more arguments than it may have been given, and must not write to those.
_FLAGS = ("-fno-optimize-sibling-calls",)


def native_tools(space: Workspace) -> Path:
    """Return the folder that holds both."""

    def build(folder: Path) -> None:
        compile_for_windows(space, ["-shared", *_FLAGS, _HERE / "recorder.c"], folder / RECORDER)
        compile_for_windows(space, [_HERE / "launcher.c"], folder / LAUNCHER)

    name = files.text_digest(*map(files.digest, sorted(_HERE.glob("*.[ch]"))))[:16]
    return files.build_once(space.cache.home / "tools" / f"recorder-{name}", build, space.progress)
