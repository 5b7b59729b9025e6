"""Tells which ordinary inputs meet a known fault that depends on the inputs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from onnx import ModelProto

from .._model.edit import with_input_shapes
from .._model.model import Input, Model
from .fault import KnownFault
from .foresee import Foreseen, foresee

InputShapes = Mapping[str, tuple[int, ...]]

_MORE = (1, 2, 4, 8)  # Each free size is tried with so much added.


@dataclass(frozen=True)
class Reaching:
    """Scans a model at several sizes of its inputs."""

    model: ModelProto
    faults: Sequence[KnownFault]

    @cached_property
    def found(self) -> list[Foreseen]:
        return foresee(self.model, self.faults) if self.faults else []

    @property
    def keys(self) -> int:
        """Return how many keys a run has to exceed to meet every fault that depends on that."""
        return max((each.doubt.keys for each in self.found), default=0)

    @property
    def needs_padding(self) -> bool:
        return any(each.doubt.needs_padding for each in self.found)

    def best_of(self, shapes: Sequence[InputShapes]) -> InputShapes:
        """Return the first of `shapes` at which the most of the doubtful faults are certain."""
        if len(shapes) == 1 or not self._doubtful:
            return shapes[0]
        best, most = shapes[0], -1
        for each in shapes:
            if (count := len(self._certain_at(each))) > most:
                best, most = each, count
            if most == len(self._doubtful):
                break
        return best

    def met_in_use(self, shapes: Sequence[InputShapes]) -> list[Foreseen]:
        """Return the faults that a longer text, padding, or one of the later `shapes` meets.

        One that is certain at the first shapes too, where the model was good, depends on no size.
        """
        own, *others = (self._certain_at(each) if self._doubtful else set() for each in shapes)
        by_size = set().union(*others) - own
        return [
            each
            for each in self.found
            if each.doubt.keys or each.doubt.needs_padding or each.fault.id in by_size
        ]

    @cached_property
    def _doubtful(self) -> list[KnownFault]:
        names = {each.fault.id for each in self.found if each.doubt.condition}
        return [fault for fault in self.faults if fault.id in names]

    def _certain_at(self, shapes: InputShapes) -> set[str]:
        found = foresee(with_input_shapes(self.model, shapes), self._doubtful)
        return {each.fault.id for each in found if not each.doubt.condition}


def nearby_shapes(model: Model, shapes: InputShapes, held: Collection[str]) -> list[InputShapes]:
    """Return `shapes`, then those with a batch of 2, and then with a little more of each size.

    The inputs and dimensions in `held` keep their sizes, and so does a count of channels.
    """

    def changed(change: Callable[[int], int]) -> InputShapes:
        found = dict(shapes)
        for wanted in model.inputs:
            if wanted.name in shapes and wanted.name not in held and wanted.shape:
                sizes = zip(wanted.shape, shapes[wanted.name], strict=False)
                found[wanted.name] = tuple(
                    change(size) if is_open(wanted, axis, dim) else size
                    for axis, (dim, size) in enumerate(sizes)
                )
        return found

    def is_open(wanted: Input, axis: int, dim: int | str) -> bool:
        taken = model.needs[wanted.name].sizes
        is_taken = axis in taken or axis - len(wanted.shape or ()) in taken
        return isinstance(dim, str) and dim not in held and not is_taken

    others = [changed(lambda size: max(size, 2))]
    others += [changed(partial(_grown, more)) for more in _MORE]
    return [shapes, *(each for each in others if each != shapes)]


def _grown(more: int, size: int) -> int:
    return size + more if size > 3 else size
