"""Offer the DLLs inside the onnxruntime-directml wheels on the user's package index."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from ..._util import files
from ..._util.errors import MachineError
from ..._util.progress import Progress
from ..._util.version import Version
from .. import history
from ..cache.dlls import DllStore, Entry
from ..pe import UnusableDll, dll_version
from ..uv import WHEEL, NotOnIndex, Uv
from .source import Fetched, Offer, Unavailable


class Wheels:
    name = "pypi"

    def __init__(self, uv: Uv, store: DllStore, progress: Progress) -> None:
        self._uv = uv
        self._store = store
        self._progress = progress

    def offers(self) -> list[Offer]:
        """Offer one wheel for each DLL in the table. The DLL's version is checked on download."""
        last = history.SERIES[-1]
        asked = [(series.requirement, series.pythons[0]) for series in history.SERIES]
        asked.append((f">=1.{last.minor + 1}", last.pythons[-1]))
        try:
            with ThreadPoolExecutor(8) as pool:
                *wheels, newer = pool.map(lambda each: self._uv.newest(*each), asked)
            found = {
                series.directml: self._offer(series.directml, wheel, series.pythons[0])
                for series, wheel in zip(history.SERIES, wheels, strict=True)
                if wheel
            }
            if newer:
                offer = self._download_and_offer(newer, last.pythons[-1])
                found.setdefault(offer.version, offer)
        except MachineError as error:
            raise Unavailable(str(error).splitlines()[0], passing=True) from None
        return list(found.values())

    def _offer(self, version: Version, wheel: Version, python: int) -> Offer:
        return Offer(version, f"pypi ({wheel})", _key(wheel), partial(self._fetch, wheel, python))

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
        try:
            with self._progress.downloading(f"{WHEEL} {wheel} for its DLL", None):
                self._uv.unpack([f"{WHEEL}=={wheel}"], python, folder)
        except MachineError as error:
            passing = not isinstance(error, NotOnIndex)
            raise Unavailable(str(error).splitlines()[0], passing=passing) from None
        dll = folder / "onnxruntime" / "capi" / "DirectML.dll"
        if not dll.is_file():
            raise Unavailable(f"{WHEEL} {wheel} has no DirectML.dll")
        return Fetched(dll, check="crc32")


def _key(wheel: Version) -> str:
    return files.text_digest(WHEEL, wheel)
