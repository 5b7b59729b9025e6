"""Builds the recorder for one onnxruntime DLL, and puts it where a program will load it."""

from pathlib import Path

from ...._env.compiler import compile_for_windows
from ...._env.pe import exports_of
from ...._env.sandbox.theirs import PrivateCopy
from ...._env.workspace import Workspace
from ...._util import files

_SOURCE = Path(__file__).with_name("recorder.c")
_HOOKED = {
    "OrtSessionOptionsAppendExecutionProvider_DML": "by_index",
    "OrtSessionOptionsAppendExecutionProviderEx_DML": "by_device",
}


def put_recorder(space: Workspace, place: Path, library: Path, journals: Path, limit: int) -> Path:
    """Put a recorder for `library` at `place`, and return the file of its settings."""
    PrivateCopy.put(_built(space, library), place)
    there = space.host.path
    text = f'[recorder]\nlibrary="{there(library)}"\nfolder="{there(journals)}"\nlimit={limit}\n'
    files.write(settings := place.with_name(f"{place.name}.ini"), text.encode("utf-16"))
    return settings


def _built(space: Workspace, library: Path) -> Path:
    """Return a recorder with the library's exports, since programs import them by number."""
    exports = exports_of(library)

    def build(folder: Path) -> None:
        own = {n: _HOOKED.get(name, f"export{n}") for n, name in exports.items()}
        lines = ["EXPORTS", *(f'"{name}"={own[n]} @{n}' for n, name in exports.items())]
        (definitions := folder / "exports.def").write_text("\n".join(lines))
        ordinals = " ".join(f"X({n})" for n, name in exports.items() if name not in _HOOKED)
        # A hook takes more arguments than it may have been given, and must not write to those.
        flags = "-shared", "-fno-optimize-sibling-calls", f"-DORDINALS={ordinals}"
        compile_for_windows(space, [*flags, _SOURCE, definitions], folder / "recorder.dll")

    name = files.text_digest(files.digest(_SOURCE), exports)[:16]
    folder = space.cache.home / "tools" / f"recorder-{name}"
    return files.build_once(folder, build, space.progress) / "recorder.dll"
