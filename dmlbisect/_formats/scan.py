"""The public shape of what `scan` found."""

import dataclasses
import json
from dataclasses import dataclass

UNKNOWN_SHAPE = "a shape that can't be inferred is of that kind"  # It follows "only if".


@dataclass(frozen=True, kw_only=True)
class KnownMatch:
    """One known fault in one model. Its certain nodes and its doubtful ones are listed apart."""

    model: str
    fault: str
    nodes: tuple[str, ...]
    effect: str
    certain: bool
    fixable: bool
    why: str
    only_if: str | None
    releases: str
    owner: str = ""


@dataclass(frozen=True, kw_only=True)
class OnCpu:
    """The nodes of one model that do real work, and that are left to the CPU for one reason."""

    model: str
    operator: str
    nodes: tuple[str, ...]
    why: str
    fixable: bool


@dataclass(frozen=True, kw_only=True)
class Unread:
    """A file or a folder that could not be scanned."""

    model: str
    why: str


@dataclass(frozen=True, kw_only=True)
class ScanResult:
    """What `scan` found. docs/formats.md describes each field."""

    format: int = 1
    findings: tuple[KnownMatch, ...]
    scanned: tuple[str, ...]
    unreadable: tuple[Unread, ...]
    directml: str
    onnxruntime: str
    headline: str
    next_commands: tuple[str, ...]
    on_cpu: tuple[OnCpu, ...] = ()

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self), indent=2)
