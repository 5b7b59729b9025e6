"""Report the progress of long jobs."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_FIRST_TICK, _LATER_TICKS = 5, 20  # seconds


class Progress:
    """Write progress as plain lines. The subclass for terminals adds a spinner and a bar."""

    def __init__(self, write: Callable[[str], object] | None = None) -> None:
        self._write, self._said = write, set[str]()
        self._done, self._left = 0, 0
        self._tasks: list[str] = []  # what is being worked on, the innermost last
        self._seconds: list[float] = []  # of each trial that was not taken from a log
        self._began = time.monotonic()

    def say(self, text: str) -> None:
        if self._write:
            self._write(text)

    def say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.say(text)

    def expect(self, trials: int) -> None:
        """Learn how many trials may be left, the next one included."""
        self._left, self._began = trials, time.monotonic()

    @property
    def outlook(self) -> str:
        """Say how far the search is. The first trial is left out of the estimate if it can be."""
        if not self._left:
            return ""
        words = f"{self._done} of at most {self._done + self._left} trials"
        if not (typical := self._seconds[1:] or self._seconds):
            return words
        seconds = self._left * sum(typical) / len(typical)
        left = f"{max(1, round(seconds))} s" if seconds < 100 else f"{round(seconds / 60)} min"
        return f"{words}, up to {left} to go"

    def tried(self, text: str, *, replayed: bool = False) -> None:
        """Count a trial, and give its line."""
        if self._left and not replayed:
            self._seconds.append(time.monotonic() - self._began)
        self._done, self._left = self._done + 1, max(0, self._left - 1)
        self._began = time.monotonic()
        more = "from the log" if replayed else self.outlook
        if text:
            self.say_in_passing(f"{text} ({more})" if more else text)

    def say_in_passing(self, text: str) -> None:
        """Say what the result will repeat. A terminal shows it only for a while."""
        self.say(text)

    @contextmanager
    def working(self, text: str) -> Iterator[None]:
        """Show `text` until the block ends. A pipe gets a line now and then, if that takes long."""
        self._tasks.append(text)
        ended = threading.Event()
        if self._write and not self._tasks[1:]:
            threading.Thread(target=self._tick, args=(ended,), daemon=True).start()
        try:
            yield
        finally:
            ended.set()
            self._tasks.pop()

    def _tick(self, ended: threading.Event) -> None:
        began, pause = time.monotonic(), _FIRST_TICK
        while not ended.wait(pause):
            for text in self._tasks[-1:]:
                self.say(f"{text} ({time.monotonic() - began:.0f} s so far)")
            pause = _LATER_TICKS

    @contextmanager
    def downloading(self, text: str, size: int | None) -> Iterator[Callable[[int], None]]:
        """Announce a download, and yield a function to call with the size of each chunk."""
        self.say(f"Downloading {text}")
        yield lambda count: None
