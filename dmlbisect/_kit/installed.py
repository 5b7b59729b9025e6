"""Says which DirectML.dll the application would load, if the kit lies in its folder."""

from contextlib import suppress
from pathlib import Path

from .._env import history
from .._env.pe import UnusableDll, dll_version
from .._env.sandbox.application import looks_beside_itself
from .._env.sandbox.installed import system_dll

_USUAL_PLACES = (
    "onnxruntime.dll",
    "runtimes/win-x64/native/onnxruntime.dll",
    "_internal/onnxruntime/capi/onnxruntime_pybind11_state.pyd",
    "DirectML.dll",
)


def application_words(kit: Path, library: str | None) -> str | None:
    """Look in the kit's folder, and in the one that holds it. `library` is where it should lie."""
    places = [*filter(None, [library]), *_USUAL_PLACES]
    found = ((folder, folder / name) for folder in (kit, kit.parent) for name in places)
    if not (pair := next((each for each in found if each[1].is_file()), None)):
        return None
    folder, runtime = pair
    version = None
    with suppress(OSError, UnusableDll):
        version = dll_version(runtime, "onnxruntime")
    homes = [runtime.parent, folder] if looks_beside_itself(runtime, version) else [folder]
    own = next(filter(Path.is_file, (home / "DirectML.dll" for home in homes)), None)
    if not (dll := own or system_dll()):
        return "The installed application has no DirectML.dll, and Windows has none for it."
    try:
        release = dll_version(dll)
    except (OSError, UnusableDll) as problem:
        why = problem if isinstance(problem, UnusableDll) else "can't be read"
        return f"The installed application would load a DirectML.dll that {why}."
    words = f"The installed application would load its own DirectML {release}."
    if not own:
        words = f"The installed application has no DirectML.dll, and would load Windows' {release}."
    if version and release < (wanted := history.series_of(version).directml):
        words += f" Its onnxruntime was made for {wanted}."
    return words
