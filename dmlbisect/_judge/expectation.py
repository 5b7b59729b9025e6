"""What the CPU computes for a model, with the further runs that show how far that is certain."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from onnx import ModelProto

from .._formats.tensor import Tensor, open_tensor, pieces
from .._model.caches import caches_in
from .._model.convert import NotConvertible
from .._model.edit import outputs_holding, pruned
from .._model.inputs.arrays import owner_of
from .._model.perturb import holds_whole_numbers, nudged, perturbed_model
from .._model.suspects import known_cpu_faults
from .._model.variants import able_to_draw
from .._trial.feeds import Feed, StepFeed, repeated, save_feed
from .bounds import OutputReference
from .cpu import Cpu, RunFiles, for_reference
from .noise import measure_noise
from .second_opinions import second_opinions

DRAWS = 12
_NUDGE = 0.03


class ValueAt(NamedTuple):
    number: int  # that of a set of inputs
    name: str


Values = Mapping[ValueAt, Tensor]
# What the judged side computed, or None where it gave none.
Judged = Mapping[ValueAt, Tensor | None]


@dataclass(frozen=True)
class SecondOpinions:
    ways: Mapping[str, Values]  # by the way in which they were computed, in words
    cpu_faults: Mapping[str, str]  # by name: a known fault of the CPU that reaches the value


@dataclass(frozen=True)
class Noises:
    """The noise of all values."""

    references: Mapping[ValueAt, OutputReference]
    problem: str = ""  # why it had to be guessed, if it had


class Expectation:
    """Each further run is made when it is first needed."""

    def __init__(
        self,
        cpu: Cpu,
        model: ModelProto,
        feeds: Mapping[int, Feed],
        values: Values,
        gain: float = 1,
    ) -> None:
        self.cpu, self.model, self.feeds, self.values = cpu, model, feeds, values
        self._gain = gain  # on the rounding errors of its draws

    @classmethod
    def computed(cls, cpu: Cpu, model: ModelProto, feeds: Mapping[int, Feed]) -> "Expectation":
        """Run the model. There are no values if that fails."""
        feeds = _fitted_to(model, feeds)
        runs = cpu.run(for_reference(model), [*feeds.values()])
        return cls(cpu, model, feeds, values_of(feeds, runs))

    @property
    def has_steps(self) -> bool:
        return any(isinstance(feed, StepFeed) for feed in self.feeds.values())

    @cached_property
    def caches(self) -> list[str]:
        return caches_in(self.model)

    def only(self, wanted: Collection[ValueAt]) -> "Expectation":
        """Return the expectation of these values, whose runs leave out the nodes of all others."""
        if self.has_steps or self.values.keys() == {*wanted}:
            return self
        model = pruned(self.model, outputs_holding(self.model, (v.name for v in wanted)))
        numbers = {value.number for value in wanted}
        feeds = {number: feed for number, feed in self.feeds.items() if number in numbers}
        values = {value: self.values[value] for value in wanted}
        return Expectation(self.cpu, model, _fitted_to(model, feeds), values, self._gain)

    def louder(self, gain: float) -> "Expectation":
        return Expectation(self.cpu, self.model, self.feeds, self.values, gain)

    @cached_property
    def draw(self) -> Values:
        """Return the values of one run with random rounding errors."""
        return values_of(self.feeds, self._draws(1))

    @cached_property
    def noises(self) -> Noises:
        return self._measured_noises()

    @cached_property
    def opinions(self) -> SecondOpinions:
        return self._asked_opinions()

    def _measured_noises(self) -> Noises:
        with self.cpu.runner.space.progress.working("Measuring the noise"):
            runs = self._draws(DRAWS)
            problem = "" if runs else self.cpu.failure or "has no random operators in this opset"
            draws = [values_of(self.feeds, runs[n::DRAWS]) for n in range(DRAWS if runs else 0)]
            nudged_values = self._nudged() if runs else {}
            folder, epsilon = self.cpu.new_folder(), self.cpu.arithmetic.epsilon
            references = {}
            for number, (value, tensor) in enumerate(self.values.items()):
                drawn = (draw.get(value) for draw in draws)
                file = folder / f"{number}.npy"
                noise = measure_noise(tensor, drawn, epsilon, nudged_values.get(value), file)
                references[value] = OutputReference(tensor, noise)
        return Noises(references, problem if epsilon else "")

    def _asked_opinions(self) -> SecondOpinions:
        with self.cpu.runner.space.progress.working("Asking for a second opinion"):
            ways = second_opinions(self.cpu, self.model, [*self.feeds.values()])
        found = {way: values_of(self.feeds, runs) for way, runs in ways.items()}
        return SecondOpinions(found, known_cpu_faults(self.model))

    def _draws(self, count: int) -> RunFiles:
        if self._perturbed is None:
            return []
        return self.cpu.run(self._perturbed, repeated(self.feeds.values(), count))

    @cached_property
    def _perturbed(self) -> ModelProto | None:
        feeds = [*self.feeds.values()]
        whole_numbers = [name for name in feeds[0] if _always_holds_whole_numbers(name, feeds)]
        with suppress(NotConvertible):
            model = able_to_draw(for_reference(self.model))
            return perturbed_model(model, feeds[0], whole_numbers, self._gain)
        return None

    def _nudged(self) -> Values:
        """Run changed inputs, which show the size of values that are zero but for rounding."""
        folder, feeds, is_changed = self.cpu.new_folder(), [], False
        for number, feed in self.feeds.items():
            arrays = {name: np.load(file) for name, file in feed.items()}
            changed = {name: nudged(array, _NUDGE, 0) for name, array in arrays.items()}
            is_changed |= any(changed[name] is not array for name, array in arrays.items())
            feeds.append(save_feed(changed, folder, str(number)))
        runs = self.cpu.run(for_reference(self.model), feeds) if is_changed else []
        return values_of(self.feeds, runs)


def values_of(numbers: Iterable[int], runs: RunFiles) -> dict[ValueAt, Tensor]:
    return {
        ValueAt(number, name): open_tensor(file)
        for number, run in zip(numbers, runs, strict=False)
        for name, file in run.items()
    }


def _fitted_to(model: ModelProto, feeds: Mapping[int, Feed]) -> Mapping[int, Feed]:
    """Leave out the inputs that a part of a model does not have."""
    names = {value.name for value in model.graph.input}
    return {
        number: {key: file for key, file in feed.items() if {key, owner_of(key)} & names}
        for number, feed in feeds.items()
    }


def _always_holds_whole_numbers(name: str, feeds: Sequence[Feed]) -> bool:
    tensors = (open_tensor(feed[name]) for feed in feeds if name in feed)
    return all(holds_whole_numbers(piece) for tensor in tensors for (piece,) in pieces(tensor))
