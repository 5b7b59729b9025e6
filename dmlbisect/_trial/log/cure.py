"""The lines that `fix` adds to the log."""

from dataclasses import dataclass
from typing import Literal

from ..._formats.remedy import Remedy
from .records import FORMAT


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
    remedy: Remedy | None = None  # The first releases kept only the sentence.
    kind: Literal["cure"] = "cure"
    format: int = FORMAT
