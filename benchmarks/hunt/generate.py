"""Makes the model that a seed and a number stand for."""

from collections.abc import Collection
from dataclasses import dataclass

import onnx
from onnx import ModelProto

from dmlbisect._model.inputs.arrays import Arrays

from . import foreign
from .dice import Dice
from .recipes import (  # noqa: F401
    edge_forms,
    elementwise,
    forms,
    indexing,
    patterns,
    products,
    quantised,
    reductions,
    resampling,
    shapes,
    tangles,
    transformers,
    windows,
)
from .recipes.book import FORMS, OPERATORS, PATTERNS
from .sketch import Invalid, Sketch

# What follows a pattern, and what chains are made of. Each takes the result of any other.
_LINKS = (
    "Add Add Mul Mul Sub Div Relu Sigmoid Tanh Neg Abs Clip Cast Identity Where Max Softmax "
    "Reshape Reshape Transpose Transpose Transpose Slice Slice Split Split Concat Concat Squeeze "
    "Unsqueeze Flatten Expand Tile Pad Gather ReduceMean ReduceSum ReduceMax MatMul Gemm Conv "
    "MaxPool AveragePool GlobalAveragePool Resize LayerNormalization BatchNormalization"
)


@dataclass(frozen=True)
class Hunted:
    recipe: str
    model: ModelProto
    feed: Arrays
    choices: dict[str, object]  # those that are not the plainest

    @property
    def operators(self) -> list[str]:
        return [node.op_type for node in self.model.graph.node]

    @property
    def sample(self) -> tuple[ModelProto, Arrays]:
        return self.model, self.feed

    def __str__(self) -> str:
        return onnx.printer.to_text(self.model)


def generate(name: str, plain: Collection[str] = ()) -> Hunted | None:
    """Return None if the choices make no valid model. The choices in `plain` are undone."""
    if name.startswith(foreign.PREFIX):
        sample = foreign.kept_sample(name)
        return Hunted("chain", *sample, {}) if sample else None
    dice = Dice(name, plain)
    kind = Dice(name).pick("generator", *["operator"] * 6, "pattern", "pattern", "chain", "chain")
    book = PATTERNS if kind == "pattern" else OPERATORS
    if name.startswith("source"):
        kind, book = "operator", FORMS
    recipe = kind if kind == "chain" else Dice(name).pick("recipe", *sorted(book.lots))
    sketch = Sketch(dice, recipe)
    try:
        if kind != "chain":
            book[recipe](sketch, recipe)
        for number in range({"operator": 0, "pattern": 1, "chain": 5}[kind]):
            dice.prefix = f"link {number}: "
            sketch.offered = sketch.results[-1:] if kind == "pattern" else sketch.results[:]
            if op := dice.pick("op", *[""] * (50 if kind == "pattern" else 8), *_LINKS.split()):
                OPERATORS[op](sketch, op)
        dice.prefix = ""
        return Hunted(recipe, *sketch.finished(), dice.taken)
    except Invalid:
        return None


def regenerate(name: str) -> Hunted:
    if not (hunted := generate(name)):
        raise SystemExit(f"{name} makes no valid model. If the recipes changed, delete the log.")
    return hunted
