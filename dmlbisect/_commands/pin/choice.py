"""Finds the DLL that a version, a run or a pin file stands for."""

from dataclasses import dataclass
from pathlib import Path

from ..._env.cache.release import Release
from ..._formats.pinfile import read_pin
from ..._search.axes import DEFAULT_AXIS
from ..._trial.log import several
from ..._trial.log.folder import RunFolder
from ..._util import InputError, Progress, Version, counted
from ..._util.text import command_line


@dataclass(frozen=True)
class Choice:
    version: Version
    why: str
    release: Release | None = None  # set if the pin needs one particular build
    sources: tuple[str, ...] = ()
    runs: tuple[RunFolder, ...] = ()  # one for each model
    onnxruntime: str | None = None  # under which they showed the release good


def choose(what: str | None, pin_file: Path | None, progress: Progress | None = None) -> Choice:
    if pin_file and not what:
        pinned = read_pin(pin_file).directml
        sources = (pinned.source,) if pinned.source else ()
        return Choice(Version.parse(pinned.version), f"from {pin_file}", pinned, sources)
    if pin_file or not what:
        raise InputError(
            "pin takes one of a version, a run folder and --from FILE.\n"
            "Give just one, as in: dmlbisect pin 1.12.1"
        )
    if (version := Version.find(what)) and not several.is_a_run(Path(what)):
        return Choice(version, "as asked")
    if not Path(what).is_dir():
        raise InputError(
            f"{what} is neither a version nor a run folder.\n"
            "Give a version such as 1.12.1, a run folder, or --from and a pin file."
        )
    if several.is_several(Path(what)):
        return _for_several(Path(what), progress)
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
    version, release = Version.parse(str(good.setup.directml)), answer.release_in(good)
    return Choice(version, why, release, answer.asked.sources, (folder,), result.onnxruntime)


def _for_several(path: Path, progress: Progress | None) -> Choice:
    record = several.read_several(path)
    if not record.recommended:
        raise InputError(
            f"The run in {path} has no release to pin. {record.headline}\n"
            f"Next: {command_line(['dmlbisect', 'fix', str(path)])}"
        )
    folders = (*several.folders_in(path, progress).values(),)
    answer, setup = folders[0].answer(), (record.onnxruntime, record.recommended)
    trials = [t for t in answer.trials if (t.setup.onnxruntime, t.setup.directml) == setup]
    why = (
        f"the newest release that the run showed good for {counted(len(folders), 'model')}, with "
        f"onnxruntime {record.onnxruntime}"
    )
    release = answer.release_in(trials[0]) if trials else None
    version = Version.parse(record.recommended)
    return Choice(version, why, release, answer.asked.sources, folders, record.onnxruntime)
