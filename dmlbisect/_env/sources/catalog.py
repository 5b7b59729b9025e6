"""List the releases that the sources offer, and fetch each of them through the cache."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from ..._util import InputError, Progress, Version, files
from ..cache.dlls import Dll, DllStore, Entry
from ..pe import UnusableDll, dll_version
from .source import Fetched, Offer, Unavailable


def loose(file: Path, source: str) -> Offer:
    """Offer a single file. It may be patched, so the cache never lists it as a release."""
    return Offer(dll_version(file), source, None, lambda _: Fetched(file))


class Catalog:
    def __init__(
        self, offers: Iterable[Offer], store: DllStore, scratch: Path, progress: Progress
    ) -> None:
        self.offers: dict[Version, list[Offer]] = {}
        for offer in offers:
            self.offers.setdefault(offer.version, []).append(offer)
        self.costly = False  # whether a source has sent a whole package
        self._store, self._scratch, self._progress = store, scratch, progress

    def prefer(self, offer: Offer) -> None:
        self.offers.setdefault(offer.version, []).insert(0, offer)

    @property
    def versions(self) -> list[Version]:
        return sorted(self.offers)

    def require(self, flag: str, version: Version) -> None:
        if version not in self.offers:
            raise InputError(
                f"{flag} {version}: no source has that release of DirectML.\n"
                f"Choose one of {', '.join(map(str, self.versions))}, or add a --source or --dll."
            )

    def fetch(self, version: Version) -> Dll:
        return next(self.copies(version))

    def copies(self, version: Version, *, whole: bool = False) -> Iterator[Dll]:
        """Yield each source's DLL, then raise if any failed. `whole` forbids range requests."""
        problems = []
        for offer in self.offers[version]:
            try:
                yield self._through_cache(offer, offer.fetch_whole if whole else None)
            except Unavailable as problem:
                problems.append(problem)
        if problems:
            passing = any(problem.passing for problem in problems)
            raise Unavailable("; ".join(dict.fromkeys(map(str, problems))), passing=passing)

    def _through_cache(self, offer: Offer, whole: Callable[[Path], Fetched] | None) -> Dll:
        if offer.key is None:
            return self._take(offer)
        what = f"the download of DirectML {offer.version}"
        with files.locked(self._store.lock_path(offer.key), what, self._progress):
            cached = self._store.recall(offer.key, ranged=not whole)
            return cached or self._take(replace(offer, fetch=whole or offer.fetch))

    def _take(self, offer: Offer) -> Dll:
        with tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as folder:
            fetched = offer.fetch(Path(folder))
            self.costly |= fetched.costly
            try:
                found = dll_version(fetched.dll)
            except UnusableDll as problem:
                raise Unavailable(f"its DLL {problem}") from None
            if found.numbers[:3] != offer.version.numbers[:3]:
                raise Unavailable(f"its DLL is another release, {found}")
            dll = self._store.add(fetched.dll, offer.version, fetched.licence)
        if offer.key:
            name = str(offer.version)
            entry = Entry(offer.key, name, dll.sha256, offer.source, offer.published, fetched.check)
            self._store.remember(entry)
        return dll
