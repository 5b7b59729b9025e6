"""Turn --source and --offline into a list of offers."""

import os
import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from ..._util import InputError, MachineError, Progress, Version
from ..._util.paths import usable
from ..._util.text import without_secrets
from ..cache.dlls import DllStore
from ..history import DIRECTML_RELEASES
from ..pe import UnusableDll
from ..sandbox.installed import system_dll
from ..uv import Uv
from . import nuget
from .catalog import loose
from .config import NuGetConfig, read_config
from .folder import FolderFeed, user_packages
from .http import Http
from .source import Fetched, Offer, Source, Unavailable
from .wheels import Wheels

_EMPTY = "it holds no release of DirectML"
_OLD_PUBLIC = re.compile(r"https?://(www\.)?nuget\.org/api/v2/?", re.IGNORECASE)


def gather(
    names: Sequence[str], http: Http, uv: Uv, store: DllStore, progress: Progress
) -> list[Offer]:
    """Return the offers of the named sources, or of the default one, in order of preference."""
    settings = cache(lambda: read_config(Path.cwd(), nuget.PUBLIC_FEED))
    wheels = Wheels(uv, http, store, progress)
    sources: list[Source] = []
    system = _system_offers(named="system" in names) if not names or "system" in names else []
    if {*names} == {"system"}:
        return system
    for name in [name for name in names if name != "system"] or ["nuget"]:
        sources += [wheels] if name == "pypi" else _feeds(name, settings, http, progress)
    if uv.offline:
        return _offline(sources, store, progress) + system
    offers, problems = _list_offers(sources, progress)
    # A source of nuget.config, such as Visual Studio's offline folder, may be for other packages.
    if not names or "nuget" in names:
        problems = [each for each in problems if each[1] != _EMPTY] or ([] if offers else problems)
    if not offers and not names:
        why = problems[0][1] if problems else "nuget.config enables no source"
        progress.say(f"NuGet can't be used ({why}). Going on with --source pypi.")
        offers, more = _list_offers([wheels], progress)
        problems = [] if offers else problems + more
    _report_problems(offers, problems, progress)
    if not names or "nuget" in names:
        unpacked = user_packages(settings().settings.get("globalpackagesfolder"))
        offers = (
            _list_offers([FolderFeed(unpacked)], progress)[0] if unpacked.is_dir() else []
        ) + offers
    return offers + system


def _system_offers(*, named: bool) -> list[Offer]:
    """Offer Windows' own copy. Unless it is named, it has to be newer than any package's."""
    try:
        offer = loose(file, "system") if (file := system_dll()) else None
    except (OSError, UnusableDll):
        offer = None
    if named and not offer:
        raise InputError("--source system: Windows has no DirectML.dll here.\nLeave it out.")
    return [offer] if offer and (named or offer.version > DIRECTML_RELEASES[-1]) else []


def _feeds(
    name: str, settings: Callable[[], NuGetConfig], http: Http, progress: Progress
) -> list[Source]:
    def feed(place: str) -> Source:
        if not place.lower().startswith(("http://", "https://")):
            return FolderFeed(Path(place))
        login, proxy = settings().login_for(place), settings().proxy
        url = nuget.PUBLIC_FEED if _OLD_PUBLIC.fullmatch(place) else place
        return nuget.NuGetFeed(url, http.for_feed(url, login, proxy), progress)

    if name == "nuget":
        return list(map(feed, settings().enabled))
    if name.lower().startswith(("http://", "https://")) or os.path.isdir(usable(Path(name))):
        return [feed(name)]
    if place := settings().sources.get(name.lower()):
        return [feed(place)]
    raise InputError(
        f"--source {without_secrets(name)} is not a folder.\nGive nuget, pypi, system, the URL of "
        "a NuGet V3 index.json, a name from nuget.config, or a folder of packages. For one DLL, "
        "use --dll."
    )


def _list_offers(
    sources: Sequence[Source], progress: Progress
) -> tuple[list[Offer], list[tuple[Source, str]]]:
    offers, problems = [], []
    for source in sources:
        try:
            with progress.working(f"Listing the releases of {source.name}"):
                found = source.offers()
        except Unavailable as problem:
            problems.append((source, str(problem)))
            continue
        offers += found
        if not found:
            problems.append((source, _EMPTY))
    return offers, problems


def _report_problems(
    offers: list[Offer], problems: list[tuple[Source, str]], progress: Progress
) -> None:
    lines = [f"The source {source.name} can't be used: {why}." for source, why in problems]
    if offers:
        for line in lines:
            progress.say(f"{line} Going on without it.")
    elif not problems:
        raise InputError("nuget.config enables no source.\nEnable one, or give --source pypi.")
    elif all(isinstance(source, FolderFeed) for source, _ in problems):
        advice = "Give a folder that holds Microsoft.AI.DirectML.VERSION.nupkg files."
        raise InputError("\n".join([*lines, advice]))
    else:
        advice = "Check the address and the network, name another --source, or use --offline."
        raise MachineError("\n".join([*lines, advice]))


def _offline(sources: Sequence[Source], store: DllStore, progress: Progress) -> list[Offer]:
    """Return the offers of local folders, then the cached DLLs, those from `sources` first."""
    offers, _ = _list_offers([s for s in sources if isinstance(s, FolderFeed)], progress)
    named = tuple(source.name for source in sources)
    offers += [
        Offer(Version.parse(e.version), e.source, e.key, _damaged, e.published)
        for e in sorted(store.entries(), key=lambda entry: not entry.source.startswith(named))
    ]
    if not offers:
        raise MachineError(
            "--offline uses only the cache, which holds no DirectML release.\n"
            "Run the same command once without --offline, or name a filled one with --cache."
        )
    return offers


def _damaged(_: Path) -> Fetched:
    raise Unavailable("its copy in the cache is damaged, and --offline was given", passing=True)
