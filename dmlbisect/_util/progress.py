"""Report the progress of long jobs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """Write progress as plain lines. The subclass for terminals adds a spinner and a bar."""

    def __init__(self, write: Callable[[str], object] | None = None) -> None:
        self._write = write

    def say(self, text: str) -> None:
        if self._write:
            self._write(text)

    @contextmanager
    def working(self, text: str) -> Iterator[None]:
        """Show `text` on a terminal until the block ends."""
        yield

    @contextmanager
    def downloading(self, text: str, size: int | None) -> Iterator[Callable[[int], None]]:
        """Announce a download, and yield a function to call with the size of each chunk."""
        self.say(f"Downloading {text}")
        yield lambda count: None
