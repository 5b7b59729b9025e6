"""Turns --source and --offline into a list of offers."""

from collections.abc import Sequence
from pathlib import Path

from .._cache.dlls import DllStore
from .._core.errors import InputError, MachineError
from .._core.progress import Progress
from .._core.text import without_secrets
from .._core.uv import Uv
from .._core.version import Version
from . import nuget
from .folder import FolderFeed, user_packages
from .http import Http
from .source import Fetched, Offer, Source, Unavailable
from .wheels import Wheels


def gather(
    names: Sequence[str], http: Http, uv: Uv, store: DllStore, progress: Progress
) -> list[Offer]:
    """The offers of the sources `names`, or of the default one, in order of preference."""
    sources = [_source(name, http, uv, store, progress) for name in names or ["nuget"]]
    if uv.offline:
        return _offline(sources, store, progress)
    offers, problems = _ask(sources, progress)
    if not offers and not names:
        progress.say(f"NuGet can't be used ({problems[0][1]}). Going on with --source pypi.")
        offers, more = _ask([Wheels(uv, store, progress)], progress)
        problems = [] if offers else problems + more
    _settle(offers, problems, progress)
    if (not names or "nuget" in names) and user_packages().is_dir():
        offers = _ask([FolderFeed(user_packages())], progress)[0] + offers
    return offers


def _source(name: str, http: Http, uv: Uv, store: DllStore, progress: Progress) -> Source:
    if name == "pypi":
        return Wheels(uv, store, progress)
    if name == "nuget":
        return nuget.NuGetFeed(nuget.PUBLIC_FEED, http, progress)
    if name.lower().startswith(("http://", "https://")):
        return nuget.NuGetFeed(name, http, progress)
    if not Path(name).is_dir():
        raise InputError(
            f"--source {without_secrets(name)} is not a folder.\nGive nuget, pypi, the URL of a "
            "NuGet V3 index.json, or a folder of packages. For a single DLL, use --dll."
        )
    return FolderFeed(Path(name))


def _ask(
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
            problems.append((source, "it holds no release of DirectML"))
    return offers, problems


def _settle(offers: list[Offer], problems: list[tuple[Source, str]], progress: Progress) -> None:
    lines = [f"The source {source.name} can't be used: {why}." for source, why in problems]
    if offers:
        for line in lines:
            progress.say(f"{line} Going on without it.")
    elif all(isinstance(source, FolderFeed) for source, _ in problems):
        advice = "Give a folder that holds Microsoft.AI.DirectML.VERSION.nupkg files."
        raise InputError("\n".join([*lines, advice]))
    else:
        advice = "Check the address and the network, name another --source, or use --offline."
        raise MachineError("\n".join([*lines, advice]))


def _offline(sources: Sequence[Source], store: DllStore, progress: Progress) -> list[Offer]:
    """The folders among `sources`, then the cache, with what `sources` put there first."""
    offers, _ = _ask([s for s in sources if isinstance(s, FolderFeed)], progress)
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
