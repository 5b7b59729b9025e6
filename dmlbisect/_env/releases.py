"""Collect the DirectML releases that a command may try."""

from dataclasses import dataclass
from pathlib import Path

from .._util import InputError, Version, files
from .._util.paths import usable
from .host import choice as hosts
from .pe import UnusableDll
from .sandbox.installed import Installed
from .sources.catalog import Catalog, loose
from .sources.choice import gather
from .sources.source import Offer
from .terms import NUGET_TERMS
from .workspace import Workspace


@dataclass(frozen=True)
class Unusable:
    path: Path
    reason: str
    own: bool


@dataclass(frozen=True)
class Releases:
    catalog: Catalog
    given: list[Version]  # the releases that --dll names
    own: Version | None
    unusable: list[Unusable]

    @property
    def broken(self) -> Unusable | None:
        """Return the DLL that is tried when no release is named, if that DLL is unusable."""
        named = [file for file in self.unusable if not file.own]
        return next(iter(named or ([] if self.given else self.unusable)), None)


def find_releases(space: Workspace, installed: Installed | None, *, ask: bool = True) -> Releases:
    """Collect DLLs from --dll, the user's setup and (with `ask`) the sources, in that priority."""
    places = space.places
    unusable: list[Unusable] = []

    def offer(path: Path, *, own: bool) -> list[Offer]:
        try:
            return [loose(path, "your setup" if own else str(path))]
        except UnusableDll as problem:
            unusable.append(Unusable(path, f"the file {problem}", own))
            return []

    given: dict[Version, Path] = {}
    offers = []
    for path in map(usable, places.dlls):
        if not path.is_file():
            raise InputError(f"--dll {path}: no such file.\nGive the path of a DirectML.dll.")
        for found in offer(path, own=False):
            if files.digest(twin := given.setdefault(found.version, path)) != files.digest(path):
                raise InputError(
                    f"--dll {twin} and --dll {path} are both DirectML {found.version}.\n"
                    "Give one of them, or try each with `dmlbisect check`."
                )
            offers.append(found)
    own = offer(installed.dll, own=True) if installed and installed.dll else []
    offers += own
    if ask and (places.sources or not places.dlls):
        names = places.sources or (("pypi",) if hosts.uses_wine() else ())
        offers += (gathered := gather(names, space.http, space.uv, space.store, space.progress))
        if hosts.uses_wine() and not all(o.source.startswith(("pypi", "system")) for o in gathered):
            space.progress.say_once(NUGET_TERMS)
    catalog = Catalog(offers, space.store, space.scratch, space.progress)
    return Releases(catalog, list(given), own[0].version if own else None, unusable)
