"""The public shape of an answer. Fields may be added, and none is ever removed or renamed."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass
from typing import Generic, TypeVar

from .scan import OnCpu

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One process that ran the model under one setup, or one setup that could not be run."""

    value: str
    verdict: str
    reason: str
    under: str
    onnxruntime: str | None
    dll_version: str | None
    dll_sha256: str | None
    dll_path: str | None
    adapter: str
    vendor: str | None
    driver: str
    provider_nodes: int
    cpu_nodes: int
    cpu_operators: tuple[str, ...]
    max_abs_error: float | None
    relative_error: float | None
    close: bool
    accept_atol: float | None
    reject_atol: float | None
    seconds: float | None
    slowdown: float | None
    undecided: bool = False
    error_code: str | None = None
    error_stage: str | None = None
    error_node: str | None = None
    error_location: str | None = None
    other_error: bool = False
    error_kind: str | None = None
    runtime_path: str | None = None
    runtime_sha256: str | None = None
    repeats: int = 0
    in_repeats: bool = False
    memory_growth: float | None = None
    gpu_memory_growth: float | None = None
    copies: int = 0


@dataclass(frozen=True, kw_only=True)
class Interval:
    """A stretch of releases that share a fault."""

    fault: str
    last_good: str | None
    first_bad: str
    fixed_in: str | None


@dataclass(frozen=True, kw_only=True)
class OutputInterval:
    """The stretch of releases on which one output is wrong."""

    output: str
    conclusion: str
    last_good: str | None
    first_bad: str
    fixed_in: str | None
    onnxruntime: str


@dataclass(frozen=True, kw_only=True)
class Result:
    """What a run found. docs/formats.md describes each field."""

    format: int = 1
    axis: str
    provider: str
    under: str
    fault: str | None = None
    onnxruntime: str | None
    conclusion: str
    blamed: str | None = None
    last_good: str | None = None
    first_bad: str | None = None
    fixed_in: str | None = None
    suspects: tuple[str, ...] = ()
    good_values: tuple[str, ...]
    bad_values: tuple[str, ...]
    cpu_differs: tuple[str, ...] = ()
    recommended: str | None = None
    recommended_dll: str | None = None
    reproduced: bool | None = None
    headline: str
    notes: tuple[str, ...]
    next_command: str
    other_commands: tuple[str, ...] = ()
    counts: dict[str, dict[str, int]]
    reference_onnxruntime: str | None
    host: str
    adapter: str
    driver: str
    model_sha256: str | None
    run_dir: str
    intervals: tuple[Interval, ...] = ()
    output_intervals: tuple[OutputInterval, ...] = ()
    converted_model: str | None = None
    session_options: tuple[str, ...] = ()
    fixed_dims: dict[str, int] | None = None
    fixed_dims_verdict: str | None = None
    trials: tuple[Trial, ...]

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self), indent=2, allow_nan=False)


@dataclass(frozen=True)
class Results(Generic[T]):
    """What `run` or `fix` found for a list of models."""

    models: dict[str, T]  # by name
    errors: dict[str, str]  # why each other model could not be run
    recommended: str | None = None  # from `run`: the newest release that is good for all
    run_dir: str | None = None


@dataclass(frozen=True)
class Check:
    trial: Trial
    exit_code: int
    notes: tuple[str, ...]
    heading: str  # what the trial's value is a release of, such as "DirectML"
    next_command: str | None = None
    not_reproduced: str | None = None  # a failure of the recorded program that was not reproduced
    on_cpu: tuple[OnCpu, ...] = ()
