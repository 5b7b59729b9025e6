"""Compiles C for Windows on x64, with Zig from the package index."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from .._util import MachineError, files
from .._util.process import read_log, run_logged
from .._util.text import one_line
from .workspace import Workspace

_VERSION = "0.15.2"
_PARTS_OF_THE_C_LIBRARY = ("convert", "heap", "math", "private", "runtime", "stdio", "string")


def compile_for_windows(space: Workspace, arguments: Sequence[str | Path], output: Path) -> None:
    """Compile against Windows' own C library. The source has to define its entry point.

    Zig's start-up code is left out, since building that takes minutes.
    """

    def install(target: Path) -> None:
        space.progress.say("This needs a C compiler, and installs Zig once (about 100 MB).")
        options = ("--only-binary", ":all:", "--python", sys.executable, "--target", target)
        with space.progress.working("Installing the compiler"):
            space.uv.run("pip", "install", *options, f"ziglang=={_VERSION}", what="Zig")

    home = files.build_once(space.cache.home / "tools" / f"zig-{_VERSION}", install, space.progress)
    zig = home / "ziglang" / ("zig.exe" if sys.platform == "win32" else "zig")
    command = [zig, "cc", "-target", "x86_64-windows-gnu", "-O2", "-s", *arguments, "-o", output]
    command += ["-nostdlib", "-D__MSVCRT_VERSION__=0xE00", "-lkernel32"]
    command += ["-isystem", home / "ziglang/lib/libc/include/any-windows-any"]
    command += [f"-lapi-ms-win-crt-{part}-l1-1-0" for part in _PARTS_OF_THE_C_LIBRARY]
    caches = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(home / "cache"))
    with space.progress.working(f"Compiling {output.name}"):
        code = run_logged(command, log := space.scratch / "zig.log", 900, os.environ | caches)
    if code != 0:
        raise MachineError(
            f"{output.name} could not be compiled: {one_line(read_log(log), 1500)}\n"
            "Run `dmlbisect cache clear --keep-host`, and then this command again."
        )
