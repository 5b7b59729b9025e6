"""Prints progress and tables, live and in colour on a terminal and as plain lines in a pipe."""

import io
import re
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import click

from ..._util import Progress, files

_WHOLE = "last-result.txt"
_COMMAND = re.compile(r": (dmlbisect|pip|dotnet) ")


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
    width = shutil.get_terminal_size().columns
    click.secho(wrapped(text, width, indent) if sys.stdout.isatty() else text, bold=bold or None)


class _Held(io.StringIO):
    def isatty(self) -> bool:
        return True


@contextmanager
def one_screen(cache: Path | None) -> Iterator[None]:
    """On a terminal, show as much of the result as fits, and put all of it into a file."""
    if not sys.stdout.isatty():
        yield
        return
    try:
        with redirect_stdout(held := _Held()):
            yield
    finally:
        click.echo(_fitted(held.getvalue(), cache), nl=False)


def _fitted(text: str, cache: Path | None) -> str:
    """Cut before a paragraph or a note, so that no command or code is torn."""
    from ..._env.cache.cache import Cache

    columns, rows = shutil.get_terminal_size()

    def height(part: str) -> int:
        return sum(max(1, -(-len(line) // columns)) for line in click.unstyle(part).splitlines())

    if height(text) < rows:
        return text
    try:
        files.write(file := Cache.at(cache).home / _WHOLE, click.unstyle(text).encode())
    except (OSError, UnicodeError):
        return text
    ending = f"The rest is in {file}\n"
    shown, *parts = re.split(r"(?<=\S\n)(?=\n|- )", text)
    for part in parts:
        if height(shown + part + ending) >= rows:
            break
        shown += part
    return shown + ending if shown != text else text


def progress() -> Progress:
    if not sys.stderr.isatty():
        return Progress(lambda text: click.echo(text, err=True))
    from .live import Live

    return Live(wrapped)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    # rich would cut cells short to fit, so a table that is too wide is printed plainly.
    needed = sum(widths[:-1]) + 2 * len(widths) + 20
    if sys.stdout.isatty() and needed < shutil.get_terminal_size().columns:
        from .live import draw_table

        draw_table(header, rows)
        return
    for row in (header, *rows):
        click.echo("  ".join(c.ljust(w) for c, w in zip(row, widths, strict=True)).rstrip())
