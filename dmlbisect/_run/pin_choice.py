"""Which DLL a version, a run or a pin file stands for, and getting hold of it."""

from dataclasses import dataclass, replace
from pathlib import Path

from .._cache.dlls import RANGED, Dll, licence_beside
from .._core import files
from .._core.errors import InputError, MachineError
from .._core.version import Version
from .._log.answer import AnswerRecord, Release
from .._log.folder import RunFolder
from .._pin.pinfile import read_pin
from .._pin.release import is_copy_of
from .._sources.source import Unavailable
from .options import Places
from .releases import find_releases
from .workspace import Workspace


@dataclass(frozen=True)
class Choice:
    version: Version
    why: str
    release: Release | None = None  # where only one DLL of that version will do
    sources: tuple[str, ...] = ()
    run: tuple[RunFolder, AnswerRecord] | None = None


def places_for(sources: tuple[str, ...], given: Places) -> Places:
    """Without --source or --dll, a DLL is sought among the `sources` where it was found before."""
    if given.sources or given.dlls or sources == ("nuget",):
        return given
    there = [s for s in sources if not Path(s).is_absolute() or Path(s).is_dir()]
    return replace(given, sources=tuple(there))


def choose(what: str | None, pin_file: Path | None) -> Choice:
    if pin_file and not what:
        release = read_pin(pin_file).directml
        sources = (release.source,) if release.source else ()
        return Choice(Version.parse(release.version), f"from {pin_file}", release, sources)
    if pin_file or not what:
        raise InputError(
            "pin takes one of a version, a run folder and --from FILE.\n"
            "Give just one, as in: dmlbisect pin 1.12.1"
        )
    if (version := Version.find(what)) and not RunFolder.is_at(Path(what)):
        return Choice(version, "as asked")
    if not Path(what).is_dir():
        raise InputError(
            f"{what} is neither a version nor a run folder.\n"
            "Give a version such as 1.12.1, a run folder, or --from and a pin file."
        )
    folder = RunFolder.read(Path(what))
    answer = folder.answer()
    result = answer.result
    if result.axis != "directml":
        raise InputError(
            f"The run in {what} is not about the DLL, so there is none to pin. {result.headline}"
            f"\nNext: {result.next_command}"
        )
    if not (good := answer.trial_at(result.recommended, "good")):
        raise InputError(
            f"The run in {what} showed no release good, so there is none to pin. {result.headline}"
            f"\nNext: {result.next_command}"
        )
    why = f"the newest release that the run showed good, with {result.under}"
    return Choice(
        Version.parse(good.setup.value("directml")),
        why,
        answer.release_in(good),
        answer.asked.sources,
        (folder, answer),
    )


def obtain(
    space: Workspace, version: Version, wanted: Release | None, *likely: Path, whole: bool = False
) -> Dll:
    """`likely` names files that may be the one `wanted`.

    With `whole`, a DLL that was read as a range is checked against its whole package.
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
        raise InputError(f"--dll {file_given.path}: {file_given.reason}.\nGive a whole x64 DLL.")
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
        f"No source has the very DirectML {version} that was chosen: the code of theirs differs.\n"
        "Name that file with --dll, or where it came from with --source."
    )
