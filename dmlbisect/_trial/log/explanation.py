"""The lines that `explain` adds to the log."""

from dataclasses import dataclass, field
from typing import Literal

from ..._application.settings import SETTINGS
from ..._formats.remedy import Remedy
from ..._util import files
from ..._worker.protocol import Settings
from ..remedies import with_remedy
from ..setup import Setup
from . import keys
from .answer import AnswerRecord, OutputRecord
from .records import FORMAT

# "unsteady": a smaller model showed the fault in a reused worker, and not in a fresh one.
Stop = Literal["minimal", "budget", "interrupted", "unsteady"]


@dataclass(frozen=True)
class CandidateRecord:
    """The verdict on one candidate model, so that the same command goes on where it stopped."""

    key: str  # a digest of the model, its inputs and the setups
    refusal: str  # empty if it shows the fault
    verdict: str | None = None  # on the user's setup
    node: str | None = None  # the one that onnxruntime's error names there
    origins: tuple[str, ...] = ()  # the values that are wrong in their own stages there
    cuts: tuple[str, ...] = ()  # the values at which those stages start and end
    kind: Literal["candidate"] = "candidate"
    format: int = FORMAT


@dataclass(frozen=True)
class GuiltyNode:
    name: str
    op_type: str
    index: int  # in the user's graph, since a node need not have a name
    outputs: tuple[str, ...]
    after: tuple[int, ...]  # the guilty nodes that it reads from in the small model, by `index`


@dataclass(frozen=True)
class Workaround:
    name: str
    works: bool | None  # None if it could not be tried
    reason: str
    adapter: int  # the GPU that it was tried on
    remedy: Remedy = field(default_factory=Remedy)
    model: str | None = None  # a rewritten one, in the run folder
    seconds: float | None = None  # for one run
    slowdown: float | None = None  # against the same model and DLL without it

    def session_over(self, setup: Setup) -> Settings:
        """Return the session that it takes. The first releases named a setting, and no remedy."""
        named = Remedy(setting=self.name) if self.name in SETTINGS else self.remedy
        return with_remedy(setup.alone, named).session


@dataclass(frozen=True)
class SmallCase:
    model_sha256: str
    inputs_sha256: str
    text: str  # in ONNX's text form; empty if that would be too long
    user_data: tuple[str, ...]  # the parts of the user's data that are left in it
    outputs: tuple[OutputRecord, ...]  # empty unless fresh processes confirmed the fault


@dataclass(frozen=True)
class ExplanationRecord:
    about: str
    ending: Stop
    guilty: tuple[GuiltyNode, ...]
    nodes_before: int
    candidates: int
    shrink_seconds: float
    small: SmallCase
    workarounds: tuple[Workaround, ...] = ()
    tried_on: str = ""  # the setup of the workarounds, in words
    stand_ins: int = 0  # nodes of the small model that take the place of innocent neighbours
    proven: bool = False  # whether curing the guilty nodes was shown to end the fault
    sites: tuple[tuple[GuiltyNode, ...], ...] = ()  # every place with their pattern
    rest: str | None = None  # the verdict on the user's model with all those places cured
    others: tuple[tuple[GuiltyNode, ...], ...] = ()  # the nodes of the faults that are then left
    needs: tuple[str, ...] = ()
    opinion: str = ""  # which side a second opinion takes on the small model
    newest_runtime: str | None = None  # one after the run's, on which the small model fails alike
    kind: Literal["explanation"] = "explanation"
    format: int = FORMAT


def subject_of(answer: AnswerRecord) -> str:
    """Return a digest of the fault. An explanation holds for any answer with the same digest."""
    result = answer.result
    sides = (side and keys.setup_text(side.setup) for side in (answer.bad, answer.good))
    boundary = result.fault, *sides
    return files.text_digest(answer.reference.model_sha256, answer.reference.inputs, *boundary)
