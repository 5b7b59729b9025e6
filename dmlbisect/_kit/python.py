"""Builds the Windows Python of a kit, with this product's libraries and their licences."""

import importlib.metadata
import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import Requirement

from .._env.pe import imports_of
from .._env.windows_python import install_python
from .._env.workspace import Workspace
from .._util import files
from .visual_cpp import RENAMED, SITECUSTOMIZE

SITE, LICENCES = Path("Lib", "site-packages"), "licences"
# The Visual C++ runtime may not be passed on, and the rest are parts of Windows.
NOT_OURS = re.compile(r"(vcruntime|msvcp|concrt|vcomp|vccorlib|vcamp|ucrtbase|api-ms-).*", re.I)
_LIBRARIES_LEFT_OUT = ("jinja2", "pillow", "rich", "uv")  # A kit draws and installs nothing.
_MODULES_LEFT_OUT = re.compile(r"_(ctypes_test|msi|sqlite3|test\w+|tkinter)|winsound|xxlimited\w*")
_FOLDERS_LEFT_OUT = """__pycache__ distutils ensurepip idlelib lib2to3 pydoc_data site-packages
    sqlite3 test tests tkinter turtledemo venv"""
_ENDINGS_LEFT_OUT = (".pyi", ".h", ".cc", ".c", ".lib", ".a", ".pxd", ".proto", ".f90", ".exe")


def kit_python(space: Workspace, minor: int) -> Path:
    """Return a folder of the cache that holds all of the Python but this product itself."""
    wanted = [*_requirements(), "numpy<2"]

    def build(target: Path) -> None:
        space.progress.say("A kit needs a Windows Python, which is fetched once (about 80 MB).")
        with space.progress.working("Fetching a Windows Python from conda-forge"):
            (whole := space.scratch / "python").mkdir()
            install_python(minor, whole, space.scratch / "rattler", space.progress)
        _copy_python(whole, target, minor)
        with space.progress.working("Fetching its libraries"):
            space.uv.unpack_with_needs(wanted, minor, site := space.scratch / "site")
        shutil.copytree(site, target / SITE, ignore=_unneeded)
        _leave_out_the_runtime(target)

    name = files.text_digest(minor, *wanted, SITECUSTOMIZE, files.digest(Path(__file__)))[:16]
    return files.build_once(space.cache.home / "tools" / f"python-{name}", build, space.progress)


def own_files() -> Iterator[tuple[Path, Path | bytes]]:
    """Yield each file of this product with its place in the Python's folder."""
    package, own = Path(__file__).parents[1], importlib.metadata.distribution("dmlbisect")
    for file in sorted(package.rglob("*")):
        if file.is_file() and file.suffix != ".pyc":
            yield SITE / file.relative_to(package.parent), file
    info = SITE / f"dmlbisect-{own.version}.dist-info"
    fields = f"Metadata-Version: 2.4\nName: dmlbisect\nVersion: {own.version}\n"
    yield info / "METADATA", fields.encode()
    yield info / "licenses/LICENSE", (own.read_text("licenses/LICENSE") or "MIT").encode()


def _requirements() -> Iterator[str]:
    for each in map(Requirement, importlib.metadata.requires("dmlbisect") or ()):
        if not each.marker and each.name not in _LIBRARIES_LEFT_OUT:
            yield str(each)


def _unneeded(folder: str, names: list[str]) -> list[str]:
    if ".dist-info" in folder:  # It may name the index that it came from.
        return [name for name in names if name in ("RECORD", "direct_url.json")]
    is_top = Path(folder).name == "site"
    unused = ("bin", ".lock") if is_top else ()
    return [
        name
        for name in names
        if name in (*unused, "__pycache__", "test", "tests") or name.endswith(_ENDINGS_LEFT_OUT)
    ]


def _leave_out_the_runtime(python: Path) -> None:
    """Drop the wheels' renamed copies of the Visual C++ runtime. visual_cpp.py supplies them."""
    copies = [file for file in (python / SITE).rglob("*-*.dll") if NOT_OURS.fullmatch(file.name)]
    (python / RENAMED).write_text("\n".join(file.name for file in copies))
    (python / SITE / "sitecustomize.py").write_text(SITECUSTOMIZE)
    for file in copies:
        file.unlink()


def _copy_python(whole: Path, target: Path, minor: int) -> None:
    """Copy the interpreter, its usual modules, the DLLs that those need, and their licences."""
    shutil.copytree(
        whole / "Lib", target / "Lib", ignore=shutil.ignore_patterns(*_FOLDERS_LEFT_OUT.split())
    )
    modules = [
        file for file in whole.glob("DLLs/*.pyd") if not _MODULES_LEFT_OUT.fullmatch(file.stem)
    ]
    dlls = [*whole.glob("Library/bin/*.dll"), *whole.glob("*.dll")]
    offered = {file.name.lower(): file for file in dlls if not NOT_OURS.fullmatch(file.name)}
    needed = [whole / "python.exe", whole / "python3.dll", *modules]
    for file in needed:
        needed += {offered[name] for name in imports_of(file) if name in offered} - {*needed}
        place = target / "DLLs" if file in modules else target
        place.mkdir(exist_ok=True)
        shutil.copyfile(file, place / file.name)
    # With this file, Python looks nowhere else, whatever the registry or the environment says.
    (target / f"python3{minor}._pth").write_text("Lib\nDLLs\nLib\\site-packages\nimport site\n")
    used = {file.relative_to(whole).as_posix() for file in needed}
    for record in whole.glob("conda-meta/*.json"):
        names = (name.replace("\\", "/") for name in json.loads(record.read_bytes())["files"])
        if used.intersection(names) and (texts := whole / LICENCES / record.stem).is_dir():
            shutil.copytree(texts, target / LICENCES / record.stem)
