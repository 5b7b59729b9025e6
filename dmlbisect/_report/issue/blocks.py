"""Defines the blocks of a report. They hold plain text, which each output format escapes."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Heading:
    text: str
    kind: str = "heading"


@dataclass(frozen=True)
class Text:
    text: str
    kind: str = "text"


@dataclass(frozen=True)
class Points:
    lines: Sequence[str]
    kind: str = "points"


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    kind: str = "table"


@dataclass(frozen=True)
class Code:
    text: str
    kind: str = "code"


@dataclass(frozen=True)
class Box:
    text: str  # only letters, digits and underscores
    row: int
    column: int
    after: tuple[int, ...]  # the boxes whose arrows lead to it


@dataclass(frozen=True)
class Drawing:
    boxes: Sequence[Box]
    kind: str = "drawing"


Block = Heading | Text | Points | Table | Code | Drawing


@dataclass(frozen=True)
class Field:
    """One field of onnxruntime's General issue form."""

    id: str
    label: str
    blocks: Sequence[Block]
    dropdown: bool = False


@dataclass(frozen=True)
class Issue:
    title: str
    finding: str
    cure: str  # empty if none is known
    fields: Sequence[Field]
