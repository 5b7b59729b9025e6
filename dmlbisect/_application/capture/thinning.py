"""Keeps a recording within its limit while the program runs, by dropping its plainest runs."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..._util import files
from .notable import Notable, Note
from .runs import Run, files_of_runs, process_of, runs_in
from .store import Store
from .writer import FULL, record

_SPARE = 8  # This part of the limit is kept free.
_SAMPLE = 4  # Each pass over a file keeps one in so many of its plain runs.
_MOST_PASSES = 8
# From these passes on, a run is no longer kept for that alone.
_GIVES_WAY = {Note.PLAIN: 0, Note.NEW_SHAPE: 3, Note.EXTREME: 6}


@contextmanager
def thinned_out(recordings: Path) -> Iterator[None]:
    thinner, ended = _Thinner(Store(str(recordings))), threading.Event()

    def watch() -> None:
        while not ended.wait(0.05):
            with suppress(OSError, ValueError):  # The program may have removed the folder.
                while not ended.is_set() and thinner.needs_room() and thinner.thin_one():
                    pass

    (thread := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


class _Thinner:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._passes: dict[Path, int] = defaultdict(int)
        self._notable: dict[str, Notable] = defaultdict(Notable)
        self._notes: dict[tuple[str, int], Note] = {}
        self._last: dict[str, int] = defaultdict(int)  # the place of each session's last run

    def needs_room(self) -> bool:
        if is_waited_for := (mark := self._store.folder / FULL).exists():
            files.remove(mark)
        return is_waited_for or self._store.room() < self._store.limit() // _SPARE

    def thin_one(self) -> bool:
        """Thin out closed files, those with the fewest passes first, until one gets smaller."""
        every = files_of_runs(self._store.folder)
        still_open = {process_of(file): file for file in every}.values()
        closed = [file for file in every if file not in still_open]
        while closed:
            file = min(closed, key=self._passes.__getitem__)
            if self._passes[file] >= _MOST_PASSES:
                break
            self._passes[file] += 1
            if self._thin(file):
                return True
        return False

    def _thin(self, file: Path) -> bool:
        runs, passes = runs_in([file]), self._passes[file]
        for run in runs if passes == 1 else ():
            self._last[run.session] = max(self._last[run.session], run.place)
            if run.start and run.end and (note := self._notable[run.session].of(run)):
                self._notes[run.session, run.place] = note
        kept = [run for run in runs if self._keeps(run, passes)]
        if len(kept) == len(runs):
            return False
        if not kept:
            files.remove(file)
            return True
        with files.replacing(file) as partial, partial.open("wb") as thinner:
            for run in kept:
                for name, fields in (("run", run.start), ("end", run.end)):
                    if fields:
                        thinner.writelines(record(name, *(field.content for field in fields)))
        return True

    def _keeps(self, run: Run, passes: int) -> bool:
        note = self._notes.get((run.session, run.place), Note.PLAIN)
        is_split = not (run.start and run.end)  # Its other half is in another file.
        is_sampled = run.is_kept and run.place % _SAMPLE**passes == 0
        is_notable = passes < _GIVES_WAY.get(note, _MOST_PASSES + 1)
        return is_split or is_sampled or is_notable or run.place == self._last[run.session]
