"""Finds the DLL that a version, a run or a pin file stands for."""

from dataclasses import dataclass
from pathlib import Path

from ..._env.cache.release import Release
from ..._search.axes import DEFAULT_AXIS
from ..._trial.log.answer import AnswerRecord
from ..._trial.log.folder import RunFolder
from ..._util.errors import InputError
from ..._util.progress import Progress
from ..._util.version import Version
from .pinfile import read_pin


@dataclass(frozen=True)
class Choice:
    version: Version
    why: str
    release: Release | None = None  # set if the pin needs one particular build
    sources: tuple[str, ...] = ()
    run: tuple[RunFolder, AnswerRecord] | None = None


def choose(what: str | None, pin_file: Path | None, progress: Progress | None = None) -> Choice:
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
    folder = RunFolder.read(Path(what), progress)
    answer = folder.answer()
    result = answer.result
    if result.axis != DEFAULT_AXIS:
        raise InputError(
            f"The run in {what} is not about the DLL, so there is none to pin. {result.headline}"
            f"\nNext: {result.next_command}"
        )
    if not (good := answer.trial_at(result.recommended, "good")):
        raise InputError(
            f"The run in {what} showed no release good with your model, so there is none to pin. "
            f"{result.headline}\nNext: {result.next_command}"
        )
    why = f"the newest release that the run showed good, with {result.under}"
    return Choice(
        Version.parse(str(good.setup.directml)),
        why,
        answer.release_in(good),
        answer.asked.sources,
        (folder, answer),
    )
