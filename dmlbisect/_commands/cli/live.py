"""Draws progress and tables on a terminal. A pipe does without it, since rich is slow to load."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

import rich.progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..._util import Progress

_STYLES = {"good": "green", "ok": "green", "wrong": "bold red", "blocked": "bold red"}
_STYLES |= dict.fromkeys(("error", "crash", "hang", "slow", "later"), "yellow")


def console(*, stderr: bool = False) -> Console:
    colours: Literal["auto"] | None = None if os.environ.get("NO_COLOR") else "auto"
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, color_system=colours)


class Live(Progress):
    def __init__(self, wrap: Callable[[str, int], str]) -> None:
        self._console = out = console(stderr=True)
        self._busy = False  # rich allows only one live display at a time
        self._last = ""
        super().__init__(lambda text: out.print(wrap(text, out.width), style="dim", soft_wrap=True))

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


def draw_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    grid = Table(box=None, pad_edge=False, header_style="bold")
    for name in header:
        grid.add_column(name, overflow="fold", no_wrap=name != header[-1])
    for row in rows:
        grid.add_row(*(Text(cell, _STYLES.get(cell.partition(" ")[0], "")) for cell in row))
    console().print(grid)
