"""The lines of log.jsonl. A tensor is named by the SHA-256 of its .npy file."""

from dataclasses import dataclass
from typing import Literal

from .._judge.evidence import Ending
from .._worker.protocol import Adapter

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
    value: str  # the DirectML release
    onnxruntime: str
    host: str
    adapter: Adapter
    dll_sha256: str | None  # of the DLL that was asked for
    ending: Ending | None  # its report names tensors, not files
    not_run: str = ""  # why there is no ending
    kind: Literal["trial"] = "trial"
    format: int = FORMAT
