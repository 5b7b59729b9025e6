"""List and download releases from a NuGet V3 feed."""

import base64
import hashlib
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import BaseModel, Field

from ..._util import Progress, Version, files
from ..._util.text import without_secrets
from .http import Http
from .package import unpack
from .ranges import unpack_ranges
from .source import PACKAGE, Fetched, Offer, Unavailable

PUBLIC_FEED = "https://api.nuget.org/v3/index.json"
_FILE = "package.nupkg"
# Only the first of these resources lists SemVer 2 packages.
_REGISTRATIONS = [f"RegistrationsBaseUrl{v}" for v in ("/3.6.0", "/3.4.0", "", "/3.0.0-rc")]


class _Resource(BaseModel):
    url: str = Field(alias="@id")
    kind: str | list[str] = Field(alias="@type")


class _ServiceIndex(BaseModel):
    resources: list[_Resource]

    def package_url(self, *kinds: str) -> str | None:
        for kind in kinds:
            for resource in self.resources:
                if kind in ([resource.kind] if isinstance(resource.kind, str) else resource.kind):
                    return f"{resource.url.rstrip('/')}/{PACKAGE}"
        return None


class _Versions(BaseModel):
    versions: list[str]


class _Entry(BaseModel):
    """A registration holds a summary of each catalog entry. Only the full entry has the hash."""

    url: str | None = Field(None, alias="@id")
    version: str = ""
    listed: bool | None = None
    published: str | None = None
    created: str | None = None
    hash: str | None = Field(None, alias="packageHash")
    algorithm: str | None = Field(None, alias="packageHashAlgorithm")

    @property
    def date(self) -> str | None:
        """Return the release date, ignoring the year 1900 that marks an unlisted version."""
        return next((d[:10] for d in (self.published, self.created) if d and d > "1901"), None)


class _Leaf(BaseModel):
    entry: _Entry = Field(alias="catalogEntry")


class _Page(BaseModel):
    url: str = Field("", alias="@id")
    items: list[_Leaf] | None = None


class _Registration(BaseModel):
    items: list[_Page]


class NuGetFeed:
    def __init__(self, url: str, http: Http, progress: Progress) -> None:
        self.name = "nuget" if url == PUBLIC_FEED else without_secrets(url)
        self._url = url
        self._http = http
        self._progress = progress

    def offers(self) -> list[Offer]:
        index = self._http.json(self._url, _ServiceIndex)
        if not (base := index.package_url("PackageBaseAddress/3.0.0")):
            raise Unavailable("its service index has no PackageBaseAddress")
        names = self._http.json(f"{base}/index.json", _Versions).versions
        entries = self._entries(index.package_url(*_REGISTRATIONS))
        return [
            self._offer(base, version, entries.get(version) or _Entry.model_validate({}))
            for version in sorted(set(filter(None, map(Version.find, names))))
        ]

    def _entries(self, base: str | None) -> dict[Version | None, _Entry]:
        if base is None:
            return {}
        try:
            pages = self._http.json(f"{base}/index.json", _Registration).items
            pages = [self._http.json(p.url, _Page) if p.items is None else p for p in pages]
        except Unavailable as problem:
            self._progress.say(f"The feed {self.name} gives no dates or hashes: {problem}.")
            return {}
        return {Version.find(x.entry.version): x.entry for page in pages for x in page.items or []}

    def _offer(self, base: str, version: Version, entry: _Entry) -> Offer:
        listed = entry.listed is not False and not (entry.published or "").startswith("1900")
        date = entry.date
        if date is None and not listed:
            with suppress(Unavailable):
                date = self._full_entry(entry).date
        about = f"{base}/{version}/{PACKAGE}.{version}.nupkg", f"DirectML {version}", entry
        fetch, whole = partial(self._fetch, *about), partial(self._fetch_whole, *about)
        key = files.text_digest(self.name, version)
        return Offer(version, self.name, key, fetch, date, listed, whole)

    def _full_entry(self, entry: _Entry) -> _Entry:
        try:
            return self._http.json(entry.url, _Entry) if entry.url and not entry.hash else entry
        except Unavailable as problem:
            if problem.passing:
                raise
            return entry

    def _fetch(self, url: str, what: str, entry: _Entry, folder: Path) -> Fetched:
        try:
            size = self._http.size_or_download(url, folder / _FILE, what)
        except Unavailable as problem:
            if problem.passing or problem.final:
                raise
            files.remove(folder / _FILE)
            size = None  # The server may refuse only the range request.
        part = unpack_ranges(self._http, url, size, folder, what) if size else None
        return part or self._fetch_whole(url, what, entry, folder)

    def _fetch_whole(self, url: str, what: str, entry: _Entry, folder: Path) -> Fetched:
        entry, package = self._full_entry(entry), folder / _FILE
        algorithm = (entry.algorithm or "sha512").lower()
        for _ in range(2):
            if not package.exists():
                self._http.download(url, package, what)
            if not entry.hash or algorithm not in hashlib.algorithms_guaranteed:
                return replace(unpack(package, folder), costly=True)
            found = base64.b64encode(bytes.fromhex(files.digest(package, algorithm))).decode()
            if found == entry.hash.strip():
                return replace(unpack(package, folder, algorithm), costly=True)
            package.unlink()
        why = f"the package does not have the {algorithm.upper()} that the feed gives"
        raise Unavailable(why, passing=True)
