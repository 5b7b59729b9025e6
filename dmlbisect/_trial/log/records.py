"""The lines of log.jsonl. A tensor is named by the SHA-256 of its .npy file."""

from dataclasses import dataclass, field
from typing import Literal

from ..._formats.difference import Difference
from ..evidence import Ending
from ..setup import Setup
from ..timing import Timing

InputTensors = list[dict[str, str]]  # for each set of inputs: their names, and their tensors
FORMAT = 1


@dataclass(frozen=True)
class Expected:
    """One output of the reference."""

    tensor: str
    is_cache: bool = False  # whether its last rows may be unused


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
    seconds: float
    optimisation: str | None = None  # the CPU's level, if the full one failed
    directml: str | None = None  # the release that stands in for a CPU that lacks an operator
    fixed_random: tuple[str, ...] = ()  # the random nodes that were given fixed values
    exact_products: bool = False  # whether its 8-bit products are not the CPU's usual ones
    # The outputs that are fed back, with their inputs. If there are any, the sets of inputs are
    # steps. They hold the CPU's state, and a trial goes on from its own.
    carry: tuple[tuple[str, str], ...] = ()
    # The outputs that could show no fault on these inputs, and how they are: constant, for example.
    blank: dict[str, str] = field(default_factory=dict)
    kind: Literal["reference"] = "reference"
    format: int = FORMAT

    @property
    def tensors(self) -> list[str]:
        inputs = [tensor for each in self.inputs for tensor in each.values()]
        return inputs + [expected.tensor for each in self.outputs for expected in each.values()]


@dataclass(frozen=True)
class OutputNoise:
    amplitude: str  # the tensor that holds the noise of each element
    size_move: float
    responses: tuple[tuple[int, float], ...]
    alternatives: tuple[str, ...]


@dataclass(frozen=True)
class NoiseRecord:
    """The noise of a whole model."""

    key: str  # a digest of the reference's key and of the judge's method
    outputs: list[dict[str, OutputNoise]]  # for each set of inputs
    problem: str  # why it had to be guessed, if it had
    kind: Literal["noise"] = "noise"
    format: int = FORMAT

    @property
    def tensors(self) -> list[str]:
        noises = (noise for each in self.outputs for noise in each.values())
        return [tensor for noise in noises for tensor in (noise.amplitude, *noise.alternatives)]


@dataclass(frozen=True)
class OpinionsRecord:
    """Second opinions on a reference."""

    key: str  # as that of the noise
    opinions: dict[str, list[dict[str, str]]]  # by name, and for each set of inputs: its outputs
    cpu_faults: dict[str, str]  # by output: a known fault of the CPU that reaches it
    kind: Literal["opinions"] = "opinions"
    format: int = FORMAT

    @property
    def tensors(self) -> list[str]:
        return [name for sets in self.opinions.values() for each in sets for name in each.values()]


@dataclass(frozen=True)
class FindingsRecord:
    """What the judge made of a trial's outputs."""

    key: str  # a digest of those outputs, and of all that the findings depend on
    reference: str  # the key of the reference
    differences: dict[str, Difference]  # by the output's label
    kind: Literal["findings"] = "findings"
    format: int = FORMAT


@dataclass(frozen=True)
class SupersededRecord:
    """What an earlier release's judge made of a trial. That trial is judged again."""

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
NO_REFERENCE = ReferenceRecord("", "", "", [], "", "", [], {}, 0)
