"""The lines of log.jsonl. A tensor is named by the SHA-256 of its .npy file."""

from dataclasses import dataclass
from typing import Literal

from ..._judge.stages import Staged
from ..._judge.timing import Timing
from ..evidence import Ending
from ..setup import Setup

InputTensors = list[dict[str, str]]  # for each set of inputs: their names, and their tensors
FORMAT = 1
METHOD = 4  # This is part of a reference's key. Raise it when the noise is measured differently.


@dataclass(frozen=True)
class Expected:
    """One output of the reference, and its noise."""

    tensor: str
    move: str  # the tensor that holds the noise of each element
    shape_moves: bool = False  # method 2 recorded only this of `size_move`
    size_move: float = 0
    responses: tuple[tuple[int, float], ...] = ()
    alternatives: tuple[str, ...] = ()
    is_cache: bool = False  # whether its last rows may be unused

    @property
    def tensors(self) -> tuple[str, ...]:
        return self.tensor, self.move, *self.alternatives


@dataclass(frozen=True)
class ReferenceRecord:
    key: str  # a digest of all that the record depends on
    model: str
    model_sha256: str
    inputs: InputTensors
    onnxruntime: str
    host: str
    outputs: list[dict[str, Expected]]  # for each set of inputs
    refused: dict[str, str]  # outputs that differ from run to run, and why
    noise_problem: str  # why the noise could not be measured, if it could not
    seconds: float
    method: int = 2
    optimisation: str | None = None  # the CPU's level, if the full one failed
    directml: str | None = None  # the release that stands in for a CPU that lacks an operator
    fixed_random: tuple[str, ...] = ()  # the random nodes that were given fixed values
    quantised: bool = False
    # The outputs that are fed back, with their inputs. If there are any, the sets of inputs are
    # steps. They hold the CPU's state, and a trial goes on from its own.
    carry: tuple[tuple[str, str], ...] = ()
    is_rough: bool = False  # whether its noise is from few draws, and so settles only a close match
    kind: Literal["reference"] = "reference"
    format: int = FORMAT


@dataclass(frozen=True)
class OpinionsRecord:
    """Second opinions on a reference."""

    key: str  # the key of the reference
    opinions: dict[str, list[dict[str, str]]]  # by name, and for each set of inputs: its outputs
    cpu_faults: dict[str, str]  # by output: a known fault of the CPU that reaches it
    overflows: dict[str, str]  # by output: the first fp16 overflow that it depends on
    kind: Literal["opinions"] = "opinions"
    format: int = FORMAT


@dataclass(frozen=True)
class StagesRecord:
    """What judging in stages showed of a trial's outputs."""

    key: str  # a digest of the reference's key and of those outputs
    findings: dict[str, Staged]  # by the output's label
    kind: Literal["stages"] = "stages"
    format: int = FORMAT


@dataclass(frozen=True)
class TrialRecord:
    key: str
    setup: Setup
    host: str
    dll_sha256: str | None  # the DLL that was asked for
    ending: Ending | None  # its report names tensors, not files
    not_run: str = ""  # why there is no ending
    timing: Timing | None = None
    kind: Literal["trial"] = "trial"
    format: int = FORMAT


# A run of the user's own program has no reference.
NO_REFERENCE = ReferenceRecord("", "", "", [], "", "", [], {}, "", 0)
