"""Starts a kit on the customer's machine. It imports little until it knows that there is work."""

import hashlib
import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from .._worker.adapters import list_adapters

_HOME = Path(sys.executable).parents[1]
_MOST_STARTS = 2  # A check that was cut off so often may be what stops the machine.
_INTRODUCTION = """
It runs the application's calculations on the card, and compares the results with known ones. That
takes a minute or so. If it finds a fault, it looks for a way around it for some minutes more, and
the screen may flicker. Nothing is installed, and nothing is sent. You may close this at any time.
"""


@click.command()
@click.option("--quiet", is_flag=True, help="Ask nothing, and try only the settings.")
@click.option(
    "--out", type=click.Path(path_type=Path), metavar="DIR", help="Write the files there."
)
def main(quiet: bool, out: Path | None) -> None:
    """Check this machine's GPUs. Exits with 0 for good, 1 for bad and 125 for not known."""
    out = (out or _HOME.parent).absolute()
    gpus = [adapter.identity for adapter in list_adapters()]
    key = hashlib.sha256(ascii([(_HOME / "kit.json").read_bytes(), gpus]).encode()).hexdigest()
    earlier = _earlier_check(out, key)
    if quiet and (earlier["exit_code"] is not None or earlier["starts"] >= _MOST_STARTS):
        click.echo("The GPUs and drivers are the same as at the last check.")
        sys.exit(125 if earlier["exit_code"] is None else earlier["exit_code"])
    if not _is_writable(out):
        click.echo(
            "\nIt can't write in its folder. Copy the whole folder to your desktop, and "
            "double-click check.cmd there."
        )
        sys.exit(3)
    click.echo("" if quiet else _INTRODUCTION)
    from .customer import check_machine

    starts = 1 if earlier["exit_code"] is not None else earlier["starts"] + 1
    sys.exit(check_machine(_HOME, out, {"key": key, "starts": starts}, quiet=quiet))


def _earlier_check(out: Path, key: str) -> dict[str, Any]:
    with suppress(OSError, ValueError, LookupError, TypeError):
        found = json.loads((out / "gpu-policy.json").read_bytes())["check"]
        if found["key"] == key:
            return {"starts": int(found["starts"]), "exit_code": found["exit_code"]}
    return {"starts": 0, "exit_code": None}


def _is_writable(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        (probe := folder / f"{os.getpid()}.part").touch()
        probe.unlink()
        return True
    return False


if __name__ == "__main__":
    main(prog_name="check.cmd")
