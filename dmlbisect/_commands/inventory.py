"""Lists the available DirectML releases, and lists or clears the contents of the cache."""

from dataclasses import dataclass
from pathlib import Path

from .._env.cache.cache import Cache
from .._env.cache.dlls import DllStore
from .._env.host.choice import host_folder
from .._env.places import Places
from .._env.releases import find_releases
from .._env.sandbox.sandbox import built_sandboxes
from .._env.workspace import file_errors_explained, open_workspace
from .._util import Progress, files


@dataclass(frozen=True)
class Listed:
    version: str
    published: str | None
    listed: bool
    cached: bool
    sources: list[str]


@dataclass(frozen=True)
class Contents:
    path: str
    bytes: int
    host_bytes: int
    directml: list[str]
    onnxruntime: list[str]


def list_releases(places: Places, progress: Progress) -> list[Listed]:
    with open_workspace(places, progress) as space:
        releases = find_releases(space, None)
        for file in releases.unusable:
            progress.say(f"{file.path} is left out: {file.reason}.")
        cached = {entry.key for entry in space.store.entries()}
        return [
            Listed(
                version=str(version),
                published=next((offer.published for offer in offers if offer.published), None),
                listed=all(offer.listed for offer in offers),
                cached=any(offer.key in cached for offer in offers),
                sources=list(dict.fromkeys(offer.source for offer in offers)),
            )
            for version, offers in sorted(releases.catalog.offers.items())
        ]


def cache_contents(folder: Path | None) -> Contents:
    cache = Cache.at(folder)
    with file_errors_explained():
        return Contents(
            path=str(cache.root),
            bytes=files.disk_use(cache.home),
            host_bytes=files.disk_use(host_folder(cache.home)),
            directml=list(dict.fromkeys(entry.version for entry in DllStore(cache).entries())),
            onnxruntime=list(map(str, built_sandboxes(cache))),
        )


def clear_cache(folder: Path | None, *, keep_host: bool) -> None:
    cache = Cache.at(folder)
    with file_errors_explained():
        cache.clear(keep=(host_folder(cache.home),) if keep_host else ())
