"""The process of a check. It has its result open before it loads anything that may fail."""

import sys
import tempfile
import traceback
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import click

from .._util import DmlBisectError, Progress, files
from .._util.stored import read_stored
from . import guard, visual_cpp
from .layout import MANIFEST, application_folders, in_application
from .manifest import FORMAT, Manifest
from .record import ResultFile

_PATH = click.Path(path_type=Path)
_BLOCKED = (
    "Smart App Control has blocked a part of it (error 4551), since that is not signed. Ask "
    "whoever sent it for a signed one"
)


@click.command()
@click.argument("out", type=_PATH)
@click.option("--quiet", is_flag=True)
@click.option("--only", type=(str, _PATH), help="One model, and the file that it now is.")
@click.option("--dll", type=_PATH, help="The DirectML.dll that the application has.")
def main(out: Path, quiet: bool, only: tuple[str, Path] | None, dll: Path | None) -> None:
    home, progress = guard.HOME, Progress(click.echo)
    manifest = read_stored(home / MANIFEST, Manifest, FORMAT, "kit", "Unpack the zip again.")
    if only:
        model = next(each for each in manifest.models if each.name == only[0])
        manifest = replace(manifest, models=(replace(model, source=str(only[1])),))
    manifest = replace(manifest, loaded_dll=str(dll)) if dll else manifest
    work = Path(tempfile.gettempdir(), f"dmlbisect-{manifest.digest[:8]}")
    state = guard.policy_in(out)["check"]
    record = ResultFile(manifest, out, state, (home.parent, work.parent), progress)
    try:
        with files.locked(work.with_suffix(".lock"), "this check", progress):
            try:
                files.remove(work)  # A check that was cut off has left it.
                _run(home, work, manifest, record, quiet)
            finally:
                files.remove(work)
    except KeyboardInterrupt:
        sys.exit(guard.INTERRUPTED)
    except Exception as error:
        with suppress(OSError):
            record.finish(None, f"The check could not be finished: {_in_words(error)}.")
    progress.say(f"\n{record.result.headline}")


def _run(home: Path, work: Path, manifest: Manifest, record: ResultFile, quiet: bool) -> None:
    record.begin("getting ready")
    beside = [file.parent for file in filter(None, [in_application(home, manifest.library)])]
    visual_cpp.load(Path(sys.executable).parent, [*application_folders(home), *beside])
    from .customer import check_machine

    check_machine(home, work, manifest, record, quiet=quiet)


def _in_words(error: Exception) -> str:
    """Whatever went wrong is news for the developer, and mostly of no use to the customer."""
    if getattr(error, "winerror", None) == 4551 or "Application Control policy" in str(error):
        return _BLOCKED
    why, place = (
        str(error).partition("\n")[0].rstrip("."),
        traceback.extract_tb(error.__traceback__)[-1],
    )
    return (
        why
        if isinstance(error, DmlBisectError)
        else f"{why} ({Path(place.filename).name}:{place.lineno})"
    )


if __name__ == "__main__":
    main()
