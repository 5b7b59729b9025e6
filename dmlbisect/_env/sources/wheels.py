"""Offer the DLLs inside Microsoft's wheels on the user's package index."""

import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..._util import MachineError, Progress, Version, files
from .. import history
from ..cache.dlls import DllStore, Entry
from ..pe import UnusableDll, dll_version
from ..uv import WHEEL, NotOnIndex, Uv
from .http import Http
from .package import IN_A_WHEEL, unpack
from .ranges import unpack_ranges
from .source import Fetched, Offer, Unavailable

# For each release that no supported onnxruntime ships: a wheel that holds it, and its Python.
OTHER_WHEELS = {
    "1.5.1": ("onnxruntime-directml==1.9.0", 9),
    "1.7.0": ("tensorflow-directml==1.15.5", 7),
    "1.8.0": ("onnxruntime-directml==1.11.1", 9),
    "1.8.2": ("tensorflow-directml==1.15.7", 7),
    "1.14.2": ("onnxruntime-genai-directml==0.3.0", 10),
}


class Wheels:
    name = "pypi"

    def __init__(self, uv: Uv, http: Http, store: DllStore, progress: Progress) -> None:
        self._uv, self._http, self._store, self._progress = uv, http, store, progress

    def offers(self) -> list[Offer]:
        """Offer one wheel for each DLL in the table. The DLL's version is checked on download."""
        last = history.SERIES[-1]
        asked = [(series.requirement, series.pythons[0]) for series in history.SERIES]
        asked.append((f">=1.{last.minor + 1}", last.pythons[-1]))
        try:
            with ThreadPoolExecutor(8) as pool:
                others = pool.map(self._other_offer, OTHER_WHEELS)
                *wheels, newer = pool.map(lambda each: self._uv.newest(*each), asked)
            found = {
                series.directml: self._offer(series.directml, wheel, series.pythons[0])
                for series, wheel in zip(history.SERIES, wheels, strict=True)
                if wheel
            }
            found |= {offer.version: offer for offer in others if offer}
            if newer:
                offer = self._download_and_offer(newer, last.pythons[-1])
                found.setdefault(offer.version, offer)
        except MachineError as error:
            raise Unavailable(str(error).splitlines()[0], passing=True) from None
        return list(found.values())

    def _offer(self, version: Version, wheel: Version, python: int) -> Offer:
        return Offer(version, f"pypi ({wheel})", _key(wheel), partial(self._fetch, wheel, python))

    def _other_offer(self, release: str) -> Offer | None:
        wanted, python = OTHER_WHEELS[release]
        if not (url := self._uv.locate(wanted, python)):
            return None
        whole = partial(self._unpacked, wanted, python)
        fetch, source = partial(self._member, url, f"DirectML {release}", whole), f"pypi ({wanted})"
        key = files.text_digest(wanted)
        return Offer(Version.parse(release), source, key, fetch, fetch_whole=whole)

    def _member(
        self, url: str, what: str, whole: Callable[[Path], Fetched], folder: Path
    ) -> Fetched:
        """Read only the DLL. uv takes over where that fails, as behind a log-in or pip's proxy."""
        with suppress(Unavailable):
            if url.startswith(("http://", "https://")):
                if not (size := self._http.size_or_download(url, folder / "wheel", what)):
                    return replace(unpack(folder / "wheel", folder), costly=True)
                if part := unpack_ranges(self._http, url, size, folder, what):
                    return part
        return whole(folder)

    def _download_and_offer(self, wheel: Version, python: int) -> Offer:
        if not (dll := self._store.recall(_key(wheel))):
            with tempfile.TemporaryDirectory(dir=self._uv.scratch) as folder:
                file = self._fetch(wheel, python, Path(folder)).dll
                try:
                    dll = self._store.add(file, dll_version(file))
                except UnusableDll as problem:
                    raise Unavailable(f"the DLL of {WHEEL} {wheel} {problem}") from None
            source = f"pypi ({wheel})"
            entry = Entry(_key(wheel), str(dll.version), dll.sha256, source, None, "crc32")
            self._store.remember(entry)
        return self._offer(dll.version, wheel, python)

    def _fetch(self, wheel: Version, python: int, folder: Path) -> Fetched:
        return self._unpacked(f"{WHEEL}=={wheel}", python, folder)

    def _unpacked(self, wanted: str, python: int, folder: Path) -> Fetched:
        name = wanted.replace("==", " ")
        try:
            with self._progress.downloading(f"{name} for its DLL", None):
                self._uv.unpack([wanted], python, folder)
        except MachineError as error:
            passing = not isinstance(error, NotOnIndex)
            raise Unavailable(str(error).splitlines()[0], passing=passing) from None
        for file in sorted(folder.rglob("*.dll")):
            if IN_A_WHEEL.fullmatch(file.relative_to(folder).as_posix().lower()):
                return Fetched(file, check="crc32")
        raise Unavailable(f"{name} has no DirectML.dll")


def _key(wheel: Version) -> str:
    return files.text_digest(WHEEL, wheel)
