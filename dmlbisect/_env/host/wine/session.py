"""Keep Wine and its display running, and start Windows processes in it."""

import itertools
import os
import select
import shlex
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ...._util import MachineError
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
[ ! -f /run/setup/amx/amx.so ] || export LD_PRELOAD=/run/setup/amx/amx.so
wineserver -p >&2 </dev/null
wine cmd /c exit >&2 </dev/null
set +e
"""
# Each line of input is a command. `start` reports a process's id, and then its exit code.
_SCRIPT = f"""{_START}start() {{
    (cd "$2" && log=$3 && shift 3 && exec wine "$@" >"$log" 2>&1) </dev/null &
    echo "$1 id $!"
    wait $!
    echo "$1 code $?"
}}
echo "0 ready 0"
while IFS= read -r line; do eval "$line" </dev/null; done
"""


# Wine can't make a Windows pipe of a Linux one, and Node needs that. So such a stream is a file.
_THROUGH_FILES = """sleep infinity >/dev/null 2>&1 & running=$!
for stream in 1 2; do
    if [ -p /dev/fd/$stream ] || [ -S /dev/fd/$stream ]; then
        : >/tmp/$stream
        tail -c +1 -f -s 0.02 --pid $running /tmp/$stream >&$stream &
        tails="$tails $!"
        to_files="$to_files $stream>>/tmp/$stream"
    fi
done
program() {{ VKD3D_DEBUG=none {run}; }}
eval "program $to_files"
code=$?
kill $running
[ -z "$tails" ] || wait $tails
exit $code
"""


def windows_path(path: Path) -> str:
    """Return `path` on Wine's drive H, resolving links in every part but the last."""
    return extended("H:" + str(path.parent.resolve() / path.name).replace("/", "\\"))


def attached(
    setup: Path, root: Path, program: Path, arguments: Sequence[str], folder: Path
) -> list[str]:
    """Return the command that runs one program in `folder`, with the caller's streams."""
    run = shlex.join(["wine", windows_path(program), *arguments])
    here = shlex.quote(f"{_OUTSIDE}{folder}")
    script = f"{{ {_START} }} 2>/dev/null\ncd {here} || exit\n{_THROUGH_FILES.format(run=run)}"
    return enter(root, script, {_OUTSIDE: Path("/"), "/run/setup": setup}, inherit=True)


class WineSession:
    """Wine starts in the background, and only waiting for a process blocks until it is ready."""

    def __init__(self, setup: Path, root: Path) -> None:
        command = enter(root, _SCRIPT, {_OUTSIDE: Path("/"), "/run/setup": setup})
        pipe, self._numbers, self._ended = subprocess.PIPE, itertools.count(1), False
        self._heard: dict[tuple[int, str], int] = {}
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self._tree = ProcessTree(command, stdin=pipe, stdout=pipe, stderr=self._log, bufsize=0)

    def start(self, program: Path, arguments: Sequence[str], log: Path) -> "WineProcess":
        inside, number = f"{_OUTSIDE}{log.resolve()}", next(self._numbers)
        words = [str(number), os.path.dirname(inside), inside, windows_path(program), *arguments]
        if "\n" in (line := f"start {shlex.join(words)} &"):
            raise MachineError(
                "Windows can't use a path that holds a line break.\n"
                "Name another folder with --cache."
            )
        self._tell(line)
        return WineProcess(self, number)

    def exit_code(self, number: int, timeout: float) -> int | None:
        if self._hear(0, "ready", 180) is None:
            raise MachineError(
                f"Wine did not start: {one_line(read_log(Path(self._log.name)))}\n"
                "Run `dmlbisect doctor`, or `dmlbisect cache clear` to set it up afresh."
            )
        if (code := self._hear(number, "code", timeout)) is None and self._ended:
            raise MachineError(
                "Wine ended in the middle of a trial, which often means too little memory.\n"
                "Run the same command again to go on from here."
            )
        return code

    def kill(self, number: int) -> None:
        """End one process, and wait until it is gone, so that it is off the GPU."""
        if self._ended:  # and every process with it
            return
        if (id := self._hear(number, "id", 180)) and self._hear(number, "code", 0) is None:
            self._tell(f"kill -9 {id}")
            self._hear(number, "code", 10)

    def end(self) -> None:
        self._ended = True
        self._tree.end()
        self._log.close()

    def _tell(self, line: str) -> None:
        assert self._tree.process.stdin
        with suppress(BrokenPipeError):  # `exit_code` reports that Wine has ended.
            self._tree.process.stdin.write(os.fsencode(line + "\n"))

    def _hear(self, number: int, what: str, timeout: float) -> int | None:
        output, deadline = self._tree.process.stdout, time.monotonic() + timeout
        assert output
        while (number, what) not in self._heard and not self._ended:
            if not select.select([output], [], [], max(0, deadline - time.monotonic()))[0]:
                break
            if words := output.readline().decode().split():
                self._heard[int(words[0]), words[1]] = int(words[2])
            else:
                self._ended = True
        return self._heard.get((number, what))


@dataclass(frozen=True)
class WineProcess:
    session: WineSession
    number: int

    def wait(self, timeout: float) -> int | None:
        return self.session.exit_code(self.number, timeout)

    def end(self) -> None:
        self.session.kill(self.number)
