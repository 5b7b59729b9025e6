"""Find the user's own onnxruntime and DirectML.dll, without importing or changing them."""

import itertools
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..._util import InputError, Version
from ..._util.process import read_log, run_logged
from ..pe import UnusableDll, dll_version
from ..providers import DIRECTML, WINDOWSML
from .application import language_of, looks_beside_itself, runtimes_in

_SITES = ("Lib/site-packages", "lib/site-packages", "_internal", ".")
_PYTHONS = ("Scripts/python.exe", "python.exe", "bin/python")
_NATIVE = (".", "runtimes/win-x64/native")
_IN_PACKAGES = ("onnxruntime/capi/DirectML.dll", "*/DirectML.dll")
_ASK = "import json, sys; print('\\nsys.path=' + json.dumps(sys.path))"


@dataclass(frozen=True)
class Installed:
    where: str
    onnxruntime: Version | None
    exact: bool  # whether `onnxruntime` is a wheel's version, not only a major and minor number
    place: Path  # where this onnxruntime's DirectML.dll belongs
    binaries: tuple[Path, ...]  # onnxruntime's own .pyd and .dll files
    site: Path | None = None
    python: Path | None = None
    loaded: Path | None = None  # the DirectML.dll that the program was seen to load
    passed_over: Path | None = None  # one beside onnxruntime, where Windows does not look

    @property
    def dll(self) -> Path | None:
        """Return the application's DirectML.dll, or else the system's, which Windows then loads."""
        return self.loaded or (self.place if self.place.is_file() else system_dll())

    @property
    def is_native(self) -> bool:
        """Tell whether this is an application, and not a Python package."""
        return self.site is None and self.place.parent.name != "capi" and not self.python

    @property
    def library(self) -> Path | None:
        """Return the onnxruntime DLL of an application."""
        return next(iter(self.binaries), None) if self.is_native else None

    @property
    def language(self) -> str | None:
        if not self.is_native:
            return "Python"
        return language_of(self.library) if self.library else None

    @property
    def why_passed_over(self) -> str:
        if not self.passed_over:
            return ""
        return (
            f"{self.passed_over} counts only if the program loads it by its path: up to 1.20, "
            "onnxruntime takes the one beside the exe, or else System32's."
        )

    @property
    def python_minor(self) -> int:
        """Return the Python 3 that the installed wheel was built for."""
        records = wheel_records(self.site) if self.site else []
        tags = "".join(file.read_text() for info in records for file in info.glob("WHEEL"))
        return int(match[1]) if (match := re.search(r"Tag: cp3(\d+)", tags)) else 11


def system_dll(name: str = "DirectML.dll") -> Path | None:
    root = os.environ.get("SYSTEMROOT")
    return file if root and (file := Path(root, "System32", name)).is_file() else None


def find_installed(python: Path | None, folder: Path | None, scratch: Path) -> Installed | None:
    """Find onnxruntime in `python` or `folder`, else in the active environment, else on PATH."""
    if python:
        if found := _of_python(python_at(python), f"--python {python}", scratch):
            return found
        raise InputError(
            f"--python {python}: {DIRECTML.package} is not installed there, nor is "
            f"{WINDOWSML.package}, or it is not a Python.\n"
            "Name the Python that shows the fault, or leave --python out."
        )
    if folder:
        if found := in_folder(folder.absolute(), f"--dir {folder}"):
            return found
        raise InputError(
            f"--dir {folder}: no onnxruntime.dll, DirectML.dll or onnxruntime package is there.\n"
            "Name the folder that holds the application's exe, or leave --dir out."
        )
    return next(
        filter(None, (_of_python(*each, scratch) for each in _likely_pythons(scratch))), None
    )


def python_at(python: Path) -> Path:
    program = Path(shutil.which(str(python)) or python).absolute()
    if not program.is_file():
        raise InputError(f"--python {python}: no such file.\nGive the path of a python.exe.")
    return program


def environment_of(program: Path, scratch: Path) -> Path | None:
    """Return the folder that, as --dir, stands for the onnxruntime of this Python."""
    if not (own := _of_python(program, "", scratch)):
        return None
    roots = (root for root in program.parents[:2] if _environment_in(root, ""))
    return next((root for root in roots if own.place.is_relative_to(root)), own.site)


def _likely_pythons(scratch: Path) -> Iterator[tuple[Path, str]]:
    seen = set()
    roots = filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    candidates = [
        (str(Path(r, place)), "the active environment") for r in roots for place in _PYTHONS
    ]
    candidates += [(sys.executable, "the environment of dmlbisect")]
    candidates += [(shutil.which(name) or "", "python on PATH") for name in ("python", "python3")]
    for name, why in itertools.chain(candidates, _known_to_py(scratch)):
        if (program := Path(name)).is_file() and program.parent not in seen:
            seen.add(program.parent)
            yield program.absolute(), f"{why}, {program}"


def _known_to_py(scratch: Path) -> Iterator[tuple[str, str]]:
    """Yield the Pythons that the launcher `py` lists, its starred default first."""
    if launcher := shutil.which("py"):
        with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
            with suppress(OSError):
                run_logged([launcher, "-0p"], Path(folder, "log"), timeout=30)
            lines = read_log(Path(folder, "log")).splitlines()
        for line in sorted(lines, key=lambda line: "*" not in line):
            if match := re.search(r"(?:[A-Za-z]:\\|/).*python[^\\/*]*?(?=\s*\*?\s*$)", line):
                yield match[0], "a Python that py knows"


def find_with_dlls(python: Path | None, scratch: Path) -> tuple[Path, list[Path]] | None:
    """Find a Python whose packages, such as torch-directml, hold DirectML.dll, and those DLLs."""
    named = [Path(shutil.which(str(python)) or python).absolute()] if python else []
    for program in named or (program for program, _ in _likely_pythons(scratch)):
        sites = list(dict.fromkeys(site.resolve() for site in sites_of(program, scratch)))
        found = [dll for site in sites for place in _IN_PACKAGES for dll in site.glob(place)]
        if found:
            return program, found
    return None


def _of_python(program: Path, where: str, scratch: Path) -> Installed | None:
    sites = sites_of(program, scratch)
    # Only the first onnxruntime on the path is ever imported.
    site = next((site for site in sites if (site / "onnxruntime" / "capi").is_dir()), None)
    return _of_site(site, where, program) if site else None


def sites_of(program: Path, scratch: Path) -> list[Path]:
    """Return the sys.path of `program`, or its usual package folders if it can't be run here."""
    usual = [root / site for root in program.parents[:2] for site in _SITES[:2]]
    with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
        log = Path(folder, "log")
        try:
            run_logged([program, "-B", "-c", _ASK], log, timeout=30)
        except OSError:
            return usual
        match = re.search(r"^sys\.path=(\[.*\])", read_log(log), re.MULTILINE)
    return [Path(entry) for entry in (json.loads(match[1]) if match else ()) if entry] or usual


def wheel_records(site: Path) -> list[Path]:
    """Return the .dist-info folders of the onnxruntime packages that have DirectML."""
    packages = (each.package.replace("-", "_") for each in (DIRECTML, WINDOWSML))
    return [info for name in packages for info in site.glob(f"{name}-*.dist-info")]


def _of_site(site: Path, where: str, python: Path | None) -> Installed | None:
    dll = site / "onnxruntime" / "capi" / "DirectML.dll"
    names = [info.stem.split("-")[1] for info in wheel_records(site)]
    if not names and not dll.is_file():
        return None
    if (source := site / "onnxruntime" / "__init__.py").is_file():
        names += re.findall(r'__version__ = "(.+)"', source.read_text("utf-8", "replace"))
    binaries = (*sorted(dll.parent.glob("onnxruntime*.pyd")), *dll.parent.glob("onnxruntime.dll"))
    wheel = Version.of_wheel(names[0]) if names else None
    version = Version(wheel.numbers[:3]) if wheel else _series(dll.with_name("onnxruntime.dll"))
    # Both packages have a 1.24.4, and the sandbox of that release holds onnxruntime-directml.
    has_windowsml = any(site.glob("onnxruntime_windowsml-*"))
    exact = wheel is not None and (DIRECTML.at(wheel) is WINDOWSML or not has_windowsml)
    return Installed(where, version, exact, dll, binaries, site, python)


def in_folder(folder: Path, where: str) -> Installed | None:
    if found := _environment_in(folder, where):
        return found
    usual = [folder / name for name in _NATIVE]
    if not (library := next(iter(runtimes_in(folder)), None)):
        return Installed(where, None, False, dll, ()) if (dll := _dll_in(usual)) else None
    release, passed_over = _series(library), None
    places = [library.parent, *usual]
    if not looks_beside_itself(library, release) and library.parent != folder:
        places, passed_over = [folder], _dll_in([library.parent])
    place = _dll_in(places) or places[0] / "DirectML.dll"
    return Installed(where, release, False, place, (library,), passed_over=passed_over)


def _dll_in(folders: Iterable[Path]) -> Path | None:
    inside = (file for folder in filter(Path.is_dir, folders) for file in folder.iterdir())
    return next((file for file in inside if file.name.lower() == "directml.dll"), None)


def _environment_in(folder: Path, where: str) -> Installed | None:
    python = next(filter(Path.is_file, (folder / name for name in _PYTHONS[:2])), None)
    return next(filter(None, (_of_site(folder / site, where, python) for site in _SITES)), None)


def _series(library: Path) -> Version | None:
    """Return onnxruntime.dll's major and minor version. Its other numbers are a date."""
    try:
        return Version((*dll_version(library, "onnxruntime").numbers[:2], 0))
    except (OSError, UnusableDll):
        return None
