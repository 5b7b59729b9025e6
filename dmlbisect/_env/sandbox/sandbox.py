"""Build an isolated environment for each onnxruntime release, and a copy of it for each DLL."""

import shutil
import sys
import sysconfig
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..._util import InputError, MachineError, Progress, Version, files
from .. import history
from ..cache.cache import Cache
from ..cache.dlls import Dll
from ..host.host import Host
from ..providers import DIRECTML, Provider
from ..uv import Uv
from . import msvcp
from .application import needed_beside
from .seal import is_sealed, matches_records, seal

_DLL = Path("onnxruntime", "capi", "DirectML.dll")
_SITE = Path("Lib", "site-packages")
_VENV_PYTHON = "Scripts/python.exe" if sys.platform == "win32" else "bin/python"
# Wheels before 1.19 need NumPy 1 without saying so, and Wine 10 can't load NumPy 2.
_NUMPY = ("numpy<2; python_version < '3.13'", "numpy; python_version >= '3.13'")


@dataclass(frozen=True)
class Sandbox:
    onnxruntime: Version
    folder: Path
    python: Path

    @property
    def site(self) -> Path:
        return _site_in(self.folder)

    @property
    def own_dll(self) -> Path:
        return self.site / _DLL


class Sandboxes:
    def __init__(self, cache: Cache, uv: Uv, host: Host, progress: Progress) -> None:
        self._cache, self._uv, self._host, self._progress = cache, uv, host, progress
        self._checked: dict[Version, Sandbox] = {}

    def get(self, onnxruntime: Version) -> Sandbox:
        if onnxruntime in self._checked:
            return self._checked[onnxruntime]
        provider = self._uv.provider
        ours, *others = (_folder_of(h, provider) / str(onnxruntime) for h in self._cache.homes)
        own = self._host.own_python(history.series_of(onnxruntime).pythons)

        def is_complete(target: Path) -> bool:
            if not (_site_in(target) / _DLL.parent).is_dir() or not (own or _has_python(target)):
                return False
            if not own and not self._uv.offline and _is_unfit(target, onnxruntime):
                return False
            if not is_sealed(target):  # A copied cache has new file times, but may be intact.
                if not matches_records(_site_in(target)):
                    return False
                with suppress(OSError):
                    seal(target)
            return True

        build = partial(self._build, onnxruntime, own[0] if own else None)
        folder = next(filter(is_complete, others), None)
        folder = folder or files.build_once(ours, build, self._progress, is_complete)
        sandbox = Sandbox(onnxruntime, folder, own[1] if own else folder / _VENV_PYTHON)
        return self._checked.setdefault(onnxruntime, sandbox)

    def _build(self, onnxruntime: Version, hosts_python: int | None, target: Path) -> None:
        uv = self._uv.at(onnxruntime)
        package, libraries = uv.provider.package, uv.provider.libraries(onnxruntime)
        wanted = [f"{package}=={onnxruntime}", *_NUMPY, *libraries]
        size = "with up to 2 GB of NVIDIA's libraries" if libraries else "about 40 MB"
        self._progress.say(f"Making a sandbox with {package} {onnxruntime} ({size}).")
        for last in (self._uv.offline, True):
            with self._progress.working(f"Installing onnxruntime {onnxruntime}"):
                if hosts_python:
                    uv.unpack(wanted, hosts_python, target / _SITE)
                else:
                    self._make_venv(onnxruntime, target)
                    uv.install(wanted, "--python", target)
            if matches_records(_site_in(target)):
                return seal(target)
            if last:
                break
            files.remove(target)
            uv.remove_from_cache(wanted)  # The damaged files were links into uv's cache.
        raise MachineError(
            f"The files of {package} {onnxruntime} in the cache are damaged.\n"
            "Run this once without --offline. If it happens again, look for a program that "
            "changes files in the cache, such as a virus scanner."
        )

    def _make_venv(self, onnxruntime: Version, target: Path) -> None:
        own, request = self._python_request(onnxruntime)
        what = f"a Python for onnxruntime {onnxruntime} ({request})"
        self._uv.run("venv", "--no-project", "--python", own or request, target, what=what)
        if _is_unfit(target, onnxruntime):
            old = msvcp.old_library_of(target)
            self._progress.say(f"That Python loads {old}. Going on with a Python of uv's.")
            files.remove(target)
            options = "--no-project", "--managed-python", "--python", request
            self._uv.run("venv", *options, target, what=f"{what}, since yours loads {old}")

    def _python_request(self, onnxruntime: Version) -> tuple[str | None, str]:
        """Return this Python if the wheel fits it, and a request for uv to find another."""
        uv, minors = self._uv.at(onnxruntime), list(history.series_of(onnxruntime).pythons)
        if uv.provider is not DIRECTML:  # The table describes only onnxruntime-directml.
            minors = [minor for minor in minors if uv.newest(f"=={onnxruntime}", minor)]
        if not minors:
            raise MachineError(
                f"{uv.provider.package} {onnxruntime} has no wheel for this system."
                "\nGive another release."
            )
        on_windows = sys.platform == "win32"
        fits = not on_windows or sysconfig.get_platform() == "win-amd64"
        system = "-windows-x86_64" if on_windows else ""
        request = f"cpython->=3.{minors[0]},<3.{minors[-1] + 1}{system}"
        return sys.executable if sys.version_info.minor in minors and fits else None, request

    def swapped(self, sandbox: Sandbox, dll: Dll) -> Path:
        """Return a folder for sys.path that holds a copy of onnxruntime with `dll` swapped in.

        The folder is never changed once it is made, so no run can see another run's DLL.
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
            seal(target)

        # A rebuilt sandbox may hold another wheel of the release, such as another Python's.
        records = sorted(sandbox.site.glob("onnxruntime*.dist-info/RECORD"))
        content = files.text_digest(dll.sha256, *map(files.digest, records))
        return self._swap(f"{sandbox.onnxruntime}-{content[:16]}", build, {_DLL: dll.sha256})

    def swapped_library(self, library: Path, sha256: str, dll: Dll) -> Path:
        """Return a copy of an application's onnxruntime DLL that has `dll` beside it."""

        def build(target: Path) -> None:
            if not files.holds(library, sha256):
                raise InputError(
                    f"{library} is gone, or is another file than it was.\n"
                    "Run `dmlbisect run` again, with the application's --dir."
                )
            for file in (library, *needed_beside(library)):
                shutil.copyfile(file, target / file.name)
            files.link_or_copy(dll.path, target / _DLL.name)
            seal(target)

        name = f"own-{files.text_digest(sha256, library.name, dll.sha256)[:16]}"
        hashes = {Path(library.name): sha256, Path(_DLL.name): dll.sha256}
        return self._swap(name, build, hashes) / library.name

    def _swap(self, name: str, build: Callable[[Path], None], hashes: Mapping[Path, str]) -> Path:
        def is_complete(target: Path) -> bool:
            return is_sealed(target) and all(files.holds(target / f, h) for f, h in hashes.items())

        target = self._cache.home / "swaps" / name
        return files.build_once(target, build, self._progress, is_complete)


def built_sandboxes(cache: Cache, provider: Provider = DIRECTML) -> list[Version]:
    folders = [each for home in cache.homes for each in _folder_of(home, provider).glob("*")]
    return sorted({v for each in folders if each.is_dir() and (v := Version.find(each.name))})


def _folder_of(cache_home: Path, provider: Provider) -> Path:
    return cache_home / "sandboxes" / ("" if provider is DIRECTML else provider.key)


def _site_in(sandbox: Path) -> Path:
    return next(sandbox.glob("lib/python3*/site-packages"), sandbox / _SITE)


def _is_unfit(venv: Path, onnxruntime: Version) -> bool:
    return onnxruntime >= msvcp.FIRST_THAT_MINDS and bool(msvcp.old_library_of(venv))


def _has_python(venv: Path) -> bool:
    if sys.platform != "win32":
        return (venv / _VENV_PYTHON).exists()  # This is a link to the base Python.
    return bool((home := msvcp.home_of(venv)) and (home / "python.exe").is_file())
