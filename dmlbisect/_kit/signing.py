"""Has the developer's own command sign the programs and libraries of a kit."""

import shutil
import subprocess
from pathlib import Path

from .._application.command import words_of
from .._env.pe import is_signed
from .._util import InputError
from .._util.text import one_line
from .layout import CACHE
from .runtime import Files

_CODE = (".exe", ".dll", ".pyd")
_SECONDS = 300


def signed(inside: Files, command: str, scratch: Path) -> Files:
    """Yield a signed copy in the place of each file that has code and no signature."""
    for place, content in inside:
        # The wheel in the cache is Microsoft's, and is held against its hashes.
        is_ours = place.suffix.lower() in _CODE and place.parts[0] != CACHE
        if not (is_ours and isinstance(content, Path)) or is_signed(content):
            yield place, content
            continue
        (copy := scratch / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(content, copy)
        _sign(copy, command)
        yield place, copy


def _sign(file: Path, command: str) -> None:
    words = words_of(command, "--sign")
    words = (
        [word.replace("{}", str(file)) for word in words]
        if "{}" in command
        else [*words, str(file)]
    )
    try:
        done = subprocess.run(
            words, capture_output=True, text=True, errors="replace", timeout=_SECONDS
        )
        why = one_line(done.stderr or done.stdout, 300) or f"it exited with {done.returncode}"
    except (OSError, subprocess.SubprocessError) as error:
        done, why = None, one_line(str(error), 300)
    if not done or done.returncode or not is_signed(file):
        raise InputError(
            f"--sign left {file.name} without a signature: {why}.\nGive a command that signs the "
            "file in place. Its path is added at the end, or where you write {}."
        )
