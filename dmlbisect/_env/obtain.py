"""Find or download the DLL that a stored run or a pin file names."""

from dataclasses import replace
from pathlib import Path

from .._util import InputError, MachineError, Version, files
from .cache.dlls import RANGED, Dll, licence_beside
from .cache.release import Release, is_copy_of
from .host import choice as hosts
from .places import Places
from .releases import find_releases
from .sources.source import Unavailable
from .workspace import Workspace


def places_for(sources: tuple[str, ...], given: Places) -> Places:
    """Return `given`, falling back on the DLL's earlier `sources` without --source or --dll."""
    if given.sources or given.dlls or (sources == ("nuget",) and not hosts.uses_wine()):
        return given
    there = [s for s in sources if not Path(s).is_absolute() or Path(s).is_dir()]
    return replace(given, sources=tuple(there))


def obtain(
    space: Workspace, version: Version, wanted: Release | None, *likely: Path, whole: bool = False
) -> Dll:
    """Return the `wanted` DLL from the cache, from the `likely` files or from a source.

    With `whole`, a DLL that came from a range request is checked against its whole package.
    """
    whole &= not space.places.offline
    check = wanted and (space.store.check_of(wanted.sha256) or wanted.check)
    if wanted and not (whole and check == RANGED):
        for file in (space.store.path(wanted.sha256), *likely):
            if files.holds(file, wanted.sha256):
                return space.store.add(file, version, licence_beside(file))
    releases = find_releases(space, None)
    if releases.unusable and version not in releases.given:
        file_given = releases.unusable[0]
        raise InputError(f"--dll {file_given.path}: {file_given.reason}.\nGive a complete x64 DLL.")
    releases.catalog.require("DirectML", version)
    try:
        for dll in releases.catalog.copies(version, whole=whole):
            if wanted is None or is_copy_of(dll.path, wanted):
                return dll
    except Unavailable as problem:
        raise MachineError(
            f"DirectML {version} could not be fetched: {problem}.\n"
            "Check the network and run this again, name another --source, or give --offline."
        ) from None
    raise InputError(
        f"Every source has a different build of DirectML {version} than the one that was chosen.\n"
        "Name that file with --dll, or where it came from with --source."
    )
