"""Prefetch the DLLs that a search is about to need, while a trial runs."""

import threading
from collections.abc import Sequence

from ..._util import Version
from ..cache.dlls import Dll
from .catalog import Catalog


class Prefetcher:
    """Download one DLL at a time, since parallel downloads would only share the bandwidth."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._fetched: dict[Version, Dll] = {}
        self._failed: dict[Version, Exception] = {}
        self._wanted: list[Version] = []
        self._busy: Version | None = None
        self._thread: threading.Thread | None = None
        self._changed = threading.Condition()

    def fetch(self, version: Version) -> Dll:
        with self._changed:
            self._wanted = [each for each in self._wanted if each != version]
            while self._busy == version:
                self._changed.wait(0.1)  # Short waits let Ctrl-C through on Windows.
        if problem := self._failed.pop(version, None):
            raise problem
        if version not in self._fetched:
            self._fetched[version] = self._catalog.fetch(version)
        return self._fetched[version]

    def expect(self, versions: Sequence[Version]) -> None:
        """Prefetch the DLLs of which one is needed next."""
        with self._changed:
            # Skip prefetching several candidates when the feed serves only whole packages.
            skip = len(versions) > 1 and self._catalog.costly
            done = {*self._fetched, *self._failed, self._busy}
            self._wanted = [] if skip else [each for each in versions if each not in done]
            if self._wanted and not self._thread:
                self._thread = threading.Thread(target=self._work, daemon=True)
                self._thread.start()

    def close(self) -> None:
        """Stop prefetching. Close the HTTP session first, which aborts the current download."""
        self.expect(())
        if thread := self._thread:
            thread.join(5)

    def _work(self) -> None:
        while version := self._take():
            try:
                self._fetched[version] = self._catalog.fetch(version)
            except Exception as problem:  # `fetch` raises it if that DLL is needed.
                self._failed[version] = problem

    def _take(self) -> Version | None:
        with self._changed:
            self._busy = self._wanted.pop(0) if self._wanted else None
            self._thread = self._thread if self._busy else None
            self._changed.notify_all()
            return self._busy
