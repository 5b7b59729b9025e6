"""The public shape of what `fix` did."""

import dataclasses
import json
from dataclasses import dataclass, field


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
    copies_before: int | None = None
    copies_after: int | None = None
    seconds_before: float | None = None
    seconds_after: float | None = None
    headline: str
    notes: tuple[str, ...] = ()
    next_command: str | None = None
    second_size: str | None = None
    good_size: str | None = None
    gpu: str | None = None
    language: str | None = None
    not_reproduced: str | None = None

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self), indent=2, allow_nan=False)
