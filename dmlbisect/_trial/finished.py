"""A finished run, opened again to try its model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .._env import history
from .._model.model import Model, read_model_again
from .._util.errors import InputError
from .._util.version import Version
from .adapter import choose_adapter
from .log.answer import AnswerRecord
from .log.folder import RunFolder
from .worker.protocol import Adapter


@dataclass(frozen=True)
class FinishedRun:
    folder: RunFolder
    answer: AnswerRecord
    model: Model


def reopen(folder: RunFolder) -> FinishedRun:
    answer = folder.answer()
    reference = answer.reference
    tensors = [tensor for each in reference.inputs for tensor in each.values()]
    tensors += [t for each in reference.outputs for e in each.values() for t in e.tensors]
    if not folder.has(tensors):
        raise InputError(f"Tensors are gone from {folder.path}.\nRun `dmlbisect run` again.")
    return FinishedRun(
        folder, answer, read_model_again(Path(reference.model), reference.model_sha256)
    )


def adapter_for(
    adapters: Sequence[Adapter], asked: str | None, runtime: Version | None, run: FinishedRun | None
) -> Adapter:
    """The GPU of the run, where this machine has it."""
    if run and asked is None:
        used = run.answer.setup.adapter
        if same := [adapter for adapter in adapters if adapter.name == used.name]:
            return min(same, key=lambda adapter: adapter.index != used.index)
    return choose_adapter(adapters, asked, runtime or Version((1, history.SERIES[-1].minor, 0)))[0]
