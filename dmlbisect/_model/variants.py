"""The changed copies of a model that workers load in its place."""

import tempfile
from functools import cached_property
from pathlib import Path

from onnx import ModelProto

from . import graph, weights
from .convert import converted
from .model import Model
from .randomness import with_fixed_randomness

_LAST_RANDOM_OPSET = 21  # onnxruntime 1.24 lacks the random operators of later opsets.


class Variants:
    """Writes a model's copies to one folder, where they share one file of weights."""

    def __init__(self, model: Model, scratch: Path) -> None:
        self._model, self._scratch = model, scratch
        self._for_trials: dict[tuple[int, int], Path] = {}

    @cached_property
    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    @cached_property
    def with_comments(self) -> ModelProto:
        return weights.moved_to(self._model, self.folder)

    @cached_property
    def original(self) -> ModelProto:
        return weights.without_comments(self.with_comments)

    def file_of(self, variant: ModelProto, name: str) -> Path:
        """Write `variant` and return its path. For the original, return the user's own file."""
        if variant is self.original:
            return self._model.path
        path = self.folder / f"{name}.onnx"
        path.write_bytes(variant.SerializeToString())
        return path

    def for_trial(self, limits: tuple[int, int] | None) -> Path:
        """Return the model's file with fixed draws, converted to an (IR, opset) limit if given."""
        if not (limits or self._model.random_nodes):
            return self._model.path
        limits = limits or (self._model.ir_version, self._model.opset)
        if limits not in self._for_trials:
            variant = with_fixed_randomness(converted(self.original, *limits))
            self._for_trials[limits] = self.file_of(variant, f"trial-{limits[0]}-{limits[1]}")
        return self._for_trials[limits]


def able_to_draw(model: ModelProto) -> ModelProto:
    """Return the model in an opset whose random operators onnxruntime has."""
    if graph.opset_of(model) <= _LAST_RANDOM_OPSET:
        return model
    return converted(model, model.ir_version, _LAST_RANDOM_OPSET)
