"""Prints progress and tables, live and in colour on a terminal and as plain lines in a pipe."""

import os
import re
import sys
import textwrap
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

import click
import rich.progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..._util import Progress

_STYLES = {"good": "green", "ok": "green", "wrong": "bold red", "blocked": "bold red"}
_STYLES |= dict.fromkeys(("error", "crash", "hang", "slow", "later"), "yellow")
_COMMAND = re.compile(r": (dmlbisect|pip|dotnet) ")


def _console(*, stderr: bool = False) -> Console:
    colours: Literal["auto"] | None = None if os.environ.get("NO_COLOR") else "auto"
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, color_system=colours)


class _Live(Progress):
    def __init__(self) -> None:
        self._console = _console(stderr=True)
        self._busy = False  # rich allows only one live display at a time
        self._last = ""
        super().__init__(self._print)

    def _print(self, text: str) -> None:
        self._console.print(wrapped(text, self._console.width), style="dim", soft_wrap=True)

    def say_in_passing(self, text: str) -> None:
        self._last = text

    @contextmanager
    def working(self, text: str) -> Iterator[None]:
        text = f"{self._last}\n{text}" if self._last else text
        with self._display(text, None, rich.progress.TimeElapsedColumn()):
            yield

    @contextmanager
    def downloading(self, text: str, size: int | None) -> Iterator[Callable[[int], None]]:
        bar = rich.progress.BarColumn(), rich.progress.TransferSpeedColumn()
        with self._display(f"Downloading {text}", size, *(bar if size else ())) as advance:
            yield advance

    @contextmanager
    def _display(
        self, text: str, total: int | None, *columns: rich.progress.ProgressColumn
    ) -> Iterator[Callable[[int], None]]:
        if threading.current_thread() is not threading.main_thread():
            yield lambda count: None
            return
        display = rich.progress.Progress(
            rich.progress.SpinnerColumn("line"),
            rich.progress.TextColumn("{task.description}", markup=False),
            *columns,
            console=self._console,
            transient=True,
            disable=self._busy,
        )
        task = display.add_task(text, total=total)
        was_busy, self._busy = self._busy, True
        try:
            with display:
                yield lambda count: display.advance(task, count)
        finally:
            self._busy = was_busy


def wrapped(text: str, width: int, indent: str = "") -> str:
    """Break lines between words, since a terminal would break them inside a version.

    A line that holds a command stays whole, so that it can be copied.
    """
    lines = textwrap.TextWrapper(
        width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(
        line if _COMMAND.search(line) else lines.fill(line) for line in text.split("\n")
    )


def say(text: str, *, bold: bool = False, indent: str = "") -> None:
    """Print sentences of a result."""
    click.secho(
        wrapped(text, _console().width, indent) if sys.stdout.isatty() else text, bold=bold or None
    )


def progress() -> Progress:
    return _Live() if sys.stderr.isatty() else Progress(lambda text: click.echo(text, err=True))


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    # rich would cut cells short to fit, so a table that is too wide is printed plainly.
    if sys.stdout.isatty() and sum(widths[:-1]) + 2 * len(widths) + 20 < _console().width:
        grid = Table(box=None, pad_edge=False, header_style="bold")
        for name in header:
            grid.add_column(name, overflow="fold", no_wrap=name != header[-1])
        for row in rows:
            grid.add_row(*(Text(cell, _STYLES.get(cell.partition(" ")[0], "")) for cell in row))
        _console().print(grid)
        return
    for row in (header, *rows):
        click.echo("  ".join(c.ljust(w) for c, w in zip(row, widths, strict=True)).rstrip())
