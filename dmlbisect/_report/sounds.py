"""Gives an output that is sound as WAV files: one of the CPU's, and one of the provider's."""

from collections.abc import Iterator

from .._env.providers import PROVIDERS
from .._formats.tensor import Tensor
from .._judge.sound import is_sound, wav_files
from .._trial.log.folder import RunFolder
from .._trial.log.records import ReferenceRecord, TrialRecord
from .._trial.reference import RUNS

_MOST_SOUNDS = 2


def sounds_of(
    folder: RunFolder, reference: ReferenceRecord, trial: TrialRecord | None, stem: str = "sound"
) -> dict[str, bytes]:
    """Return the files by their names, for a trial whose outputs are in the folder."""
    found: dict[str, bytes] = {}
    pairs = _pairs(folder, reference, trial) if trial else ()
    for number, pair in zip(range(1, _MOST_SOUNDS + 1), pairs, strict=False):
        assert trial
        start = f"{stem}{number if number > 1 else ''}"
        names = f"{start}-cpu.wav", f"{start}-{PROVIDERS[trial.setup.provider].key}.wav"
        found.update(zip(names, wav_files(*pair), strict=True))
    return found


def _pairs(
    folder: RunFolder, reference: ReferenceRecord, trial: TrialRecord
) -> Iterator[tuple[Tensor, Tensor]]:
    runs = [run for task in trial.ending.report.outputs for run in task] if trial.ending else []
    for outputs, run in zip(reference.outputs, runs[RUNS - 1 :: RUNS], strict=False):
        for name, expected in outputs.items():
            if name in run and all(
                folder.tensor_path(t).is_file() for t in (expected.tensor, run[name])
            ):
                right, given = folder.tensor(expected.tensor), folder.tensor(run[name])
                if is_sound(name, right) and given.dtype == right.dtype:
                    yield right, given
