"""The line that holds a model's layers, as the judge measured each on its own."""

from dataclasses import dataclass
from typing import Literal

from ..._formats.difference import Zone
from .records import FORMAT


@dataclass(frozen=True)
class Layer:
    """One stage of the judge."""

    name: str  # that of its last node
    operators: tuple[str, ...]  # of each of its nodes that computes with data
    zone: Zone | None  # None if it was not weighed, since a layer near it is plainly wrong
    error: float | None  # None for NaN, Inf or another shape
    allowance: float
    peak: float | None  # the largest size that it has to hold in fp16, if any
    on_cpu: tuple[str, ...]  # those of its operators that ran on the CPU


@dataclass(frozen=True)
class LayersRecord:
    key: str  # a digest of the trial's key, and of the judge's method
    under: str  # the setup, in words
    number: int  # the position of the set of inputs
    layers: tuple[Layer, ...]  # in the order of the graph; none if the model could not be cut
    is_wrong: bool  # whether the uncut model's outputs are
    kind: Literal["layers"] = "layers"
    format: int = FORMAT
