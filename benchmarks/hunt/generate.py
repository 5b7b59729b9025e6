"""Makes the model that a seed and a number stand for."""

import sys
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
from .recipes.book import FORMS, OPERATORS, PATTERNS, Book
from .sketch import Invalid, Sketch
from .stretch import KINDS, LONG, MANY, stretched

LARGE = "large"
_STRETCHES = ("",) * 379 + (LONG,) * 20 + (MANY,)
_MOST_ATTEMPTS, _LONGEST_LINE = 20, 20_000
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
        """Leave out the numbers of a stretched constant."""
        return "\n".join(
            line[:_LONGEST_LINE] for line in onnx.printer.to_text(self.model).split("\n")
        )


def generate(name: str, plain: Collection[str] = ()) -> Hunted | None:
    """Return None if the choices make no valid model. The choices in `plain` are undone."""
    if name.startswith(foreign.PREFIX):
        sample = foreign.kept_sample(name)
        return Hunted("chain", *sample, {}) if sample else None
    if name.startswith(LARGE):
        return _large(name, plain)
    kind = Dice(name).pick("generator", *["operator"] * 6, "pattern", "pattern", "chain", "chain")
    book = PATTERNS if kind == "pattern" else OPERATORS
    if name.startswith("source"):
        kind, book = "operator", FORMS
    recipe = kind if kind == "chain" else Dice(name).pick("recipe", *sorted(book.lots))
    return _drawn(
        dice := Dice(name, plain), kind, book, recipe, dice.pick("stretched", *_STRETCHES)
    )


def numbers_of(seed: str) -> range:
    return range(len(KINDS) * len(OPERATORS) if seed.startswith(LARGE) else sys.maxsize)


def _large(name: str, plain: Collection[str]) -> Hunted | None:
    """The numbers of such a seed go through all operators, and through each kind of large size."""
    size, position = divmod(int(name.rpartition("/")[2]), len(OPERATORS))
    for attempt in range(_MOST_ATTEMPTS):
        dice = Dice(f"{name}/{attempt}", {*plain, "opset"})
        recipe, stretch = sorted(OPERATORS)[position], KINDS[size]
        if hunted := _drawn(dice, "operator", OPERATORS, recipe, stretch):
            return hunted
    return None


def _drawn(dice: Dice, kind: str, book: Book, recipe: str, stretch: str) -> Hunted | None:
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
        sample = sketch.finished()
        return Hunted(
            recipe, *(stretched(*sample, stretch, dice) if stretch else sample), dice.taken
        )
    except Invalid:
        return None


def regenerate(name: str) -> Hunted:
    if not (hunted := generate(name)):
        raise SystemExit(f"{name} makes no valid model. If the recipes changed, delete the log.")
    return hunted
