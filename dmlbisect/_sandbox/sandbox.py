"""One isolated environment for each onnxruntime release, and a copy of it for each DLL."""

import shutil
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from .._cache.dlls import Dll
from .._core import files, history
from .._core.progress import Progress
from .._core.uv import WHEEL, Uv
from .._core.version import Version
from .._host.host import Host

_DLL = Path("onnxruntime", "capi", "DirectML.dll")
_SITE = Path("Lib", "site-packages")
# Wheels before 1.19 need NumPy 1 without saying so, and Wine 10 can't load NumPy 2.
_NUMPY = ("numpy<2; python_version < '3.13'", "numpy; python_version >= '3.13'")


@dataclass(frozen=True)
class Sandbox:
    onnxruntime: Version
    folder: Path
    python: Path

    @property
    def site(self) -> Path:
        return self.folder / _SITE

    @property
    def own_dll(self) -> Path:
        return self.site / _DLL


class Sandboxes:
    def __init__(self, cache_home: Path, uv: Uv, host: Host, progress: Progress) -> None:
        self._folder = cache_home / "sandboxes"
        self._uv = uv
        self._host = host
        self._progress = progress

    def get(self, onnxruntime: Version) -> Sandbox:
        folder = self._folder / str(onnxruntime)
        minors = history.series_of(onnxruntime).pythons
        own = self._host.own_python(minors)
        wanted = [f"{WHEEL}=={onnxruntime}", *_NUMPY]

        def build(target: Path) -> None:
            self._progress.say(f"Making a sandbox with {WHEEL} {onnxruntime} (about 40 MB).")
            with self._progress.working(f"Installing onnxruntime {onnxruntime}"):
                if own:
                    self._uv.unpack(wanted, own[0], target / _SITE)
                else:
                    self._uv.run("venv", "--no-project", "--python", _request(minors), target)
                    only = ("--no-deps", "--only-binary", ":all:")
                    self._uv.run("pip", "install", *only, "--python", target, *wanted)

        def whole(target: Path) -> bool:
            return (target / _SITE / _DLL).is_file() and (own is not None or _has_python(target))

        files.build_once(folder, build, self._progress, whole)
        return Sandbox(onnxruntime, folder, own[1] if own else folder / "Scripts" / "python.exe")

    def swapped(self, sandbox: Sandbox, dll: Dll) -> Path:
        """A folder to put first on sys.path: onnxruntime, with `dll` beside its capi module.

        It is never changed once made, which is why no run can see another's DLL.
        """

        def build(target: Path) -> None:
            shutil.copytree(
                sandbox.site / "onnxruntime",
                target / "onnxruntime",
                copy_function=files.link_or_copy,
                # The DLL is left out, not overwritten: it is a hard link into uv's cache.
                ignore=shutil.ignore_patterns(_DLL.name, "transformers", "quantization", "tools"),
            )
            files.link_or_copy(dll.path, target / _DLL)

        target = sandbox.folder / "with" / dll.sha256[:16]
        return files.build_once(
            target, build, self._progress, lambda made: files.holds(made / _DLL, dll.sha256)
        )


def built_sandboxes(cache_home: Path) -> list[Version]:
    folders = filter(Path.is_dir, (cache_home / "sandboxes").glob("*"))
    return sorted(filter(None, (Version.find(folder.name) for folder in folders)))


def _request(minors: range) -> str:
    """This very Python if the wheel fits it. Otherwise uv finds one, or downloads one."""
    if sys.version_info.minor in minors and sysconfig.get_platform() == "win-amd64":
        return sys.executable
    return f"cpython->=3.{minors[0]},<3.{minors[-1] + 1}-windows-x86_64"


def _has_python(venv: Path) -> bool:
    """A venv stops working when the Python that it was made from is uninstalled."""
    try:
        lines = (venv / "pyvenv.cfg").read_text("utf-8").splitlines()
    except OSError:
        return False
    homes = [line.partition("=")[2].strip() for line in lines if line.startswith("home")]
    return any(Path(home, "python.exe").is_file() for home in homes)
