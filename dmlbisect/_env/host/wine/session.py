"""Keep Wine and its display running, and start one Windows process after another in it."""

import os
import select
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ...._util.errors import MachineError
from ...._util.paths import extended
from ...._util.process import ProcessTree, read_log
from ...._util.text import one_line
from .container import enter

_OUTSIDE = "/run/outside"

# The prefix's registry and Wine's server are private to the session, so runs never share state.
_START = f"""set -e
export WINEPREFIX=/run/prefix DISPLAY=:0 MESA_SHADER_CACHE_DIR=/run/setup/shaders
mkdir -p $WINEPREFIX/dosdevices /tmp/.X11-unix
cp /run/setup/prefix/*.reg $WINEPREFIX
echo disable > $WINEPREFIX/.update-timestamp
ln -s /run/setup/prefix/drive_c $WINEPREFIX/drive_c
ln -s ../drive_c $WINEPREFIX/dosdevices/c:
ln -s {_OUTSIDE} $WINEPREFIX/dosdevices/h:
ln -s / $WINEPREFIX/dosdevices/z:
mkfifo /run/display
Xvfb :0 -nolisten tcp -noreset -displayfd 3 3>/run/display >&2 </dev/null &
read -r display </run/display
wineserver -p >&2 </dev/null
wine cmd /c exit >&2 </dev/null
set +e
"""
# Each line of input is a command, and each line of output its exit code.
_SCRIPT = f"""{_START}echo 0
while IFS= read -r line; do eval "$line" </dev/null; echo $?; done
"""


def windows_path(path: Path) -> str:
    """Return `path` on Wine's drive H, resolving links in every part but the last."""
    return extended("H:" + str(path.parent.resolve() / path.name).replace("/", "\\"))


def attached(setup: Path, root: Path, program: Path, arguments: Sequence[str]) -> list[str]:
    """Return the command that runs one program in the current folder, with the caller's streams."""
    run = shlex.join(["wine", windows_path(program), *arguments])
    here = shlex.quote(f"{_OUTSIDE}{Path.cwd()}")
    script = f"{{ {_START} }} 2>/dev/null\ncd {here} && VKD3D_DEBUG=none {run}"
    return enter(root, script, {_OUTSIDE: Path("/"), "/run/setup": setup}, inherit=True)


class WineSession:
    """Wine starts in the background, and only `wait` blocks until it is ready."""

    def __init__(self, setup: Path, root: Path) -> None:
        command = enter(root, _SCRIPT, {_OUTSIDE: Path("/"), "/run/setup": setup})
        pipe, self._ready = subprocess.PIPE, False
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self._tree = ProcessTree(command, stdin=pipe, stdout=pipe, stderr=self._log, bufsize=0)

    def start(self, program: Path, arguments: Sequence[str], log: Path) -> None:
        inside = f"{_OUTSIDE}{log.resolve()}"
        command = shlex.join(["wine", windows_path(program), *arguments])
        line = f"cd {shlex.quote(os.path.dirname(inside))} && {command} >{shlex.quote(inside)} 2>&1"
        if "\n" in line:
            raise MachineError(
                "Windows can't use a path that holds a line break.\n"
                "Name another folder with --cache."
            )
        assert self._tree.process.stdin
        with suppress(BrokenPipeError):  # `wait` reports that Wine has ended.
            self._tree.process.stdin.write(os.fsencode(line + "\n"))

    def wait(self, timeout: float) -> int | None:
        if not self._ready and not self._line(timeout=180):
            raise MachineError(
                f"Wine did not start: {one_line(read_log(Path(self._log.name)))}\n"
                "Run `dmlbisect doctor`, or `dmlbisect cache clear` to set it up afresh."
            )
        self._ready = True
        if (line := self._line(timeout)) == b"":
            raise MachineError(
                "Wine ended in the middle of a trial, which often means too little memory.\n"
                "Run the same command again to go on from here."
            )
        return int(line) if line else None

    def end(self) -> None:
        self._tree.end()
        self._log.close()

    def _line(self, timeout: float) -> bytes | None:
        output = self._tree.process.stdout
        assert output
        return bytes(output.readline()) if select.select([output], [], [], timeout)[0] else None
