"""The public shape of what `fix` did, and the line that it adds to the log."""

import dataclasses
import json
from dataclasses import dataclass, field
from typing import Literal

from .records import FORMAT


@dataclass(frozen=True, kw_only=True)
class Change:
    """One rewrite, with all the nodes that it was applied to."""

    fault: str
    nodes: tuple[str, ...]
    rewrite: str
    why: str


@dataclass(frozen=True, kw_only=True)
class Remaining:
    """A fault that is not cured."""

    fault: str
    nodes: tuple[str, ...]
    why: str


@dataclass(frozen=True, kw_only=True)
class FixResult:
    """What `fix` did. docs/formats.md describes each field."""

    format: int = 1
    cured: bool
    model: str | None = None
    verdict: str | None = None
    verdict_before: str | None = None
    changes: tuple[Change, ...] = ()
    remaining: tuple[Remaining, ...] = ()
    session: dict[str, str] = field(default_factory=dict)
    install: tuple[str, ...] = ()
    lines: dict[str, str] = field(default_factory=dict)
    equal_on: tuple[str, ...] = ()
    conditions: tuple[str, ...] = ()
    onnxruntime: str
    directml: str | None
    dll_sha256: str | None = None
    cpu_nodes_before: int | None = None
    cpu_nodes_after: int | None = None
    seconds_before: float | None = None
    seconds_after: float | None = None
    headline: str
    notes: tuple[str, ...] = ()
    next_command: str | None = None
    second_size: str | None = None
    good_size: str | None = None
    gpu: str | None = None

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self), indent=2, allow_nan=False)


@dataclass(frozen=True)
class EqualityRecord:
    """What the CPU showed of a changed model, so that the same command does not prove it again."""

    key: str
    difference: str
    inputs: tuple[str, ...]
    conditions: tuple[str, ...]
    drawn: int
    untried: tuple[str, ...]
    second_size: tuple[str, dict[str, str]] | None  # in words, and as tensors
    kind: Literal["equality"] = "equality"
    format: int = FORMAT


@dataclass(frozen=True)
class CureRecord:
    model_sha256: str
    sentence: str  # what cures the model, with none of the user's names in it
    kind: Literal["cure"] = "cure"
    format: int = FORMAT
