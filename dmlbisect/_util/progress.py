"""How long jobs tell what they are doing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """Progress as plain lines. A terminal's subclass adds a spinner and a bar."""

    def __init__(self, write: Callable[[str], object] | None = None) -> None:
        self._write = write

    def say(self, text: str) -> None:
        """A line that stays."""
        if self._write:
            self._write(text)

    @contextmanager
    def working(self, text: str) -> Iterator[None]:
        """A short step, shown only while it lasts."""
        yield

    @contextmanager
    def downloading(self, text: str, size: int | None) -> Iterator[Callable[[int], None]]:
        """A download. Yields a function that takes the size of each piece."""
        self.say(f"Downloading {text}")
        yield lambda count: None
