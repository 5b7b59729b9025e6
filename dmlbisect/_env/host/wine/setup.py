"""Build the Wine host in one folder: a Debian root, the bridge, a prefix and Windows Pythons."""

import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from ...._util import MachineError, Progress, files
from ...._util.process import read_log, run_logged
from ...._util.text import one_line, size
from ...windows_python import PYTHONS, install_python
from . import tools
from .container import WINE_LIB, enter

_DISK_SPACE = 4_000_000_000  # Disk use peaks while the packages are unpacked.
# Debian unstable has the vkd3d 2 that compiles DXIL, the shader format of DirectML 1.13 and later.
# libc-bin has the UTF-8 locale, without which Wine finds no file whose name is not ASCII.
_PACKAGES = (
    "base-files,coreutils,dash,g++,libc-bin,libvkd3d-dev,libvulkan-dev,libvulkan1,libwine-dev,"
    "mesa-vulkan-drivers,wine,wine64,wine64-tools,xvfb"
)
_BRIDGE = f"""set -e
cd /tmp
cp /run/source/d3d12.c /run/source/d3d12.spec .
winegcc -m64 -O2 -shared -I/usr/include/vkd3d d3d12.c d3d12.spec -o d3d12.dll \
    -lvkd3d -lvkd3d-shader -ldxgi
winebuild -m64 --dll --fake-module -E d3d12.spec -o d3d12.dll
mv -f d3d12.dll.so {WINE_LIB}/x86_64-unix/
mv -f d3d12.dll {WINE_LIB}/x86_64-windows/
"""
_BRIDGE_STAMP = "dmlbisect-bridge"  # a file in the root, with the digest of the bridge's source
_SOURCES = Path(__file__).parent
_AMX = "gcc -O2 -shared -fPIC /run/source/amx.c -o /run/amx/amx.so"
_AGAIN = "Check the network and the disk, and run this again; finished steps are kept."
# Without mscoree, wineboot does not ask for Mono. Later, .NET's own runtime needs it.
_PREFIX = """export WINEPREFIX=/run/prefix WINEDLLOVERRIDES=mscoree,$WINEDLLOVERRIDES
wine wineboot -i && wineserver -w"""


class Installer:
    def __init__(self, folder: Path, progress: Progress) -> None:
        self.folder = folder
        self.root = folder / "root"
        self.prefix = folder / "prefix"
        self._rattler = folder / "rattler"
        self._progress = progress

    def python(self, minor: int) -> Path:
        return self.folder / f"python3.{minor}" / "python.exe"

    def missing(self) -> str | None:
        packages = self._system_packages()
        system = f"the system packages {', '.join(packages)} (apt-get, about 1 MB)"
        if not self._steps():
            return system if packages else None
        free = shutil.disk_usage(next(filter(Path.exists, self.folder.parents))).free
        if not self.root.is_dir() and free < _DISK_SPACE:
            raise MachineError(
                f"The Wine host needs {size(_DISK_SPACE)} of disk, and {self.folder} has "
                f"{size(free)}.\nMake room, or name another folder with --cache."
            )
        return (
            "Wine, vkd3d, Mesa and a C compiler from Debian unstable and two Windows Pythons from "
            f"conda-forge, into {self.folder} (about 600 MB to download, 3 GB on disk, a few "
            f"minutes){f', and {system}' if packages else ''}"
        )

    def install(self) -> None:
        with files.locked(self.folder / "setup.lock", "the Wine host's set-up", self._progress):
            if packages := self._system_packages():
                tools.install(packages)
            tools.check_namespaces()
            try:
                for what, target, build in self._steps():
                    self._progress.say(f"Wine host: {what}")
                    with self._progress.working(f"Setting up {what}"):
                        files.build_once(target, build, self._progress)
            finally:
                files.remove(self._rattler)

    def compile_own_parts(self) -> None:
        """Bring the bridge up to this release, and compile amx.c if the CPU needs it.

        That takes no download, and so is no step.
        """
        if not (self.root.is_dir() and os.access(self.folder, os.W_OK)):
            return
        if not _has_our_bridge(self.root):
            with files.locked(self.folder / "setup.lock", "the Wine host's set-up", self._progress):
                if not _has_our_bridge(self.root):
                    with self._progress.working("Updating the Wine host"):
                        _build_bridge(self.root)
        if "amx_tile" in Path("/proc/cpuinfo").read_text():
            files.build_once(self.folder / "amx", self._build_amx, self._progress)

    def _build_amx(self, target: Path) -> None:
        mounts = {"/run/source": _SOURCES, "/run/amx": target}
        _run("compiling the request for AMX", enter(self.root, _AMX, mounts), 120)

    def _system_packages(self) -> list[str]:
        return tools.missing_packages("bwrap", *([] if self.root.is_dir() else ["mmdebstrap"]))

    def _steps(self) -> list[tuple[str, Path, Callable[[Path], None]]]:
        steps: list[tuple[str, Path, Callable[[Path], None]]] = [
            ("the Debian root, which takes longest", self.root, _build_root),
            ("the Wine prefix", self.prefix, self._build_prefix),
        ]
        for minor in PYTHONS:
            build = partial(self._build_python, minor)
            steps.append((f"Windows Python 3.{minor}", self.python(minor).parent, build))
        return [step for step in steps if not step[1].is_dir()]

    def _build_prefix(self, prefix: Path) -> None:
        _run("making the Wine prefix", enter(self.root, _PREFIX, {"/run/prefix": prefix}), 300)
        # Each session makes its own dosdevices. This one links to "/", a danger to any clean-up.
        files.remove(prefix / "dosdevices")

    def _build_python(self, minor: int, target: Path) -> None:
        install_python(minor, target, self._rattler, self._progress)


def _build_root(root: Path) -> None:
    # "extract" only unpacks: it runs no package's scripts, and so needs no root. A mirror's index
    # may be past its Valid-Until date; signatures are checked all the same.
    command = ["mmdebstrap", "--mode=chrootless", "--variant=extract", "--skip=check/chrootless"]
    command += ['--aptopt=Acquire::Check-Valid-Until "false"', '--aptopt=Acquire::Retries "3"']
    # apt's own user can't reach a folder inside a private home.
    command += ['--aptopt=APT::Sandbox::User "root"']
    _run("fetching Debian's packages", [*command, f"--include={_PACKAGES}", "sid", str(root)], 7200)
    wine = root / WINE_LIB.lstrip("/")
    files.remove(wine / "i386-windows")
    # Do the work of the one package script that matters: mark MinGW's zlib as built into Wine.
    zlib = root / "usr/x86_64-w64-mingw32/lib/zlib1.dll"
    if zlib.is_file():
        marked = bytearray(zlib.read_bytes())
        marked[64:96] = b"Wine builtin DLL".ljust(32, b"\0")
        files.write(wine / "x86_64-windows/zlib1.dll", bytes(marked))
    _build_bridge(root)


def _build_bridge(root: Path) -> None:
    command = enter(root, _BRIDGE, {"/run/source": _SOURCES}, writable=True)
    _run("compiling the Direct3D 12 bridge", command, 600)
    files.write(root / _BRIDGE_STAMP, _bridge_digest())


def _has_our_bridge(root: Path) -> bool:
    stamp = root / _BRIDGE_STAMP
    return stamp.is_file() and stamp.read_bytes() == _bridge_digest()


def _bridge_digest() -> bytes:
    sources = (files.digest(_SOURCES / name) for name in ("d3d12.c", "d3d12.spec"))
    return files.text_digest(_BRIDGE, *sources).encode()


def _run(what: str, command: Sequence[str | Path], timeout: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        if run_logged(command, log, timeout, {**os.environ, "LC_ALL": "C.UTF-8"}) != 0:
            said = one_line(read_log(log)[-1500:], 900)
            raise MachineError(f"The Wine host's set-up failed while {what}: {said}\n{_AGAIN}")
