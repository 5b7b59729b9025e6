"""What check.cmd starts. It uses only Python's own modules."""

import argparse
import os
import sys
from contextlib import suppress
from pathlib import Path

from . import guard
from .layout import RESULT, in_application

_FAULT = 101  # check.cmd makes 1 of this. Python itself exits with 1 when it fails.
_INTRODUCTION = """
It runs the application's calculations on the card, and compares the results with known ones. That
takes a minute or so. If it finds a fault, it looks for a way around it for some minutes more, and
the screen may flicker. Nothing is installed, and nothing is sent. You may close this at any time.
"""


def main() -> int:
    parser = argparse.ArgumentParser(
        "check.cmd", description="Exits with 0 for good, 1 for bad, and 125 or 3 for not known."
    )
    parser.add_argument("--quiet", action="store_true", help="ask nothing, and seek no new cure")
    parser.add_argument("--out", metavar="DIR", help="write the files there")
    given = parser.parse_args()
    # A backslash at the end of a quoted path turns into a quote.
    out = Path(given.out.rstrip('"') if given.out else guard.HOME.parent).absolute()
    models = (in_application(guard.HOME, each["source"]) for each in guard.manifest()["models"])
    key = guard.key_of([*filter(None, models)])
    if given.quiet and guard.is_settled(earlier := guard.earlier_check(out, key)):
        print("The GPUs, drivers and files are the same as at the last check.")
        if earlier["exit_code"] is None:
            guard.say_cpu(out, guard.policy_in(out)["check"])
        return guard.CANNOT_RUN if earlier["exit_code"] is None else int(earlier["exit_code"])
    if not _is_writable(out):
        print(
            "\nIt can't write in its folder. Copy the whole folder to your desktop, and "
            "double-click check.cmd there."
        )
        return guard.CANNOT_RUN
    print("" if given.quiet else _INTRODUCTION, flush=True)
    code = guard.checked(out, key, ["--quiet"] if given.quiet else [])
    print(f"Please send back this file: {out / RESULT}")
    return code


def _is_writable(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        (probe := folder / f"{os.getpid()}.part").touch()
        probe.unlink()
        return True
    return False


if __name__ == "__main__":
    sys.exit(_FAULT if (exit_code := main()) == 1 else exit_code)
