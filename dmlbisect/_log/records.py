"""The lines of log.jsonl. A tensor is named by the SHA-256 of its .npy file."""

from dataclasses import dataclass
from typing import Literal

from .._core.providers import PROVIDERS
from .._judge.evidence import Ending, Wanted
from .._judge.timing import Timing
from .setup import Setup

FORMAT = 1


@dataclass(frozen=True)
class Expected:
    """One output of the reference, and its noise."""

    tensor: str
    move: str
    norm: float
    shape_moves: bool


@dataclass(frozen=True)
class ReferenceRecord:
    key: str  # a digest of all that the record depends on
    model: str
    model_sha256: str
    inputs: list[dict[str, str]]
    onnxruntime: str
    host: str
    outputs: list[dict[str, Expected]]  # for each set of inputs
    refused: dict[str, str]  # outputs that differ from run to run, and why
    noise_problem: str  # why the noise could not be measured, if it could not
    seconds: float
    kind: Literal["reference"] = "reference"
    format: int = FORMAT


@dataclass(frozen=True)
class TrialRecord:
    key: str
    setup: Setup
    host: str
    dll_sha256: str | None  # of the DLL that was asked for
    ending: Ending | None  # its report names tensors, not files
    not_run: str = ""  # why there is no ending
    timing: Timing | None = None
    kind: Literal["trial"] = "trial"
    format: int = FORMAT


# A run of the user's own program has none.
NO_REFERENCE = ReferenceRecord("", "", "", [], "", "", [], {}, "", 0)


def wanted_by(setup: Setup, dll_sha256: str | None) -> Wanted:
    return Wanted(dll_sha256, setup.adapter, setup.onnxruntime, PROVIDERS[setup.provider].name)
