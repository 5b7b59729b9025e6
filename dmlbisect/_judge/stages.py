"""Measures each stage of a model from the judged side's own values.

The judged side runs the model once more, with the values at the cuts as further outputs. The CPU
then computes each of those from the others. So no error is carried from one stage to the next.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from onnx import ModelProto

from .._model.edit import editable, with_outputs
from .._trial.feeds import Feed
from .._trial.runner import RunTasks
from .closeness import Closeness, of_stage
from .cpu import Cpu, RunFiles
from .cuts import MOST_BYTES, Cuts, given_name, thinned
from .expectation import Expectation, ValueAt, Values, values_of
from .weigh import Found, Weighing

# Runs the judged model with these further outputs on each feed. It gives no runs if that fails.
Expose = Callable[[Sequence[str], Sequence[Feed]], AbstractContextManager[RunFiles]]


@dataclass(frozen=True)
class Stages:
    cuts: Cuts
    names: Sequence[str]  # the values at which the model is cut, in the order of the graph
    exposed: Values  # those values and the outputs, as the judged side gave them
    feeds: Mapping[int, Feed]  # the model's inputs, and the judged side's values at the cuts
    cpu: Cpu

    @classmethod
    def measured(
        cls, cpu: Cpu, cuts: Cuts, names: Sequence[str], feeds: Mapping[int, Feed], expose: Expose
    ) -> "Stages | None":
        """Expose those of `names` that can be. The files last as long as `cpu` is open."""
        if not (names and (runs := cpu.enter_context(expose(names, [*feeds.values()])))):
            return None
        exposed = values_of(feeds, runs)
        empty = {value.name for value, tensor in exposed.items() if not tensor.size}
        if not empty.isdisjoint(names):  # DirectML then leaves all outputs unwritten.
            return cls.measured(cpu, cuts, [n for n in names if n not in empty], feeds, expose)
        names = [name for name in names if all(name in run for run in runs)]
        sizes = {name: sum(run[name].stat().st_size for run in runs) for name in names}
        if not (names := thinned(names, sizes, len(names), 2 * MOST_BYTES)):
            return None
        given = {
            number: {**feed, **{given_name(name): run[name] for name in names}}
            for (number, feed), run in zip(feeds.items(), runs, strict=True)
        }
        return cls(cuts, names, exposed, given, cpu)

    @cached_property
    def expectation(self) -> Expectation:
        """Return what the CPU makes of each stage."""
        first = next(iter(self.feeds))
        model = self.cuts.cut_model(
            {name: self.exposed[ValueAt(first, name)] for name in self.names}
        )
        return Expectation.computed(self.cpu, model, self.feeds)

    @cached_property
    def at_amplifiers(self) -> "Stages":
        """Return the same run, cut only where the model amplifies rounding."""
        first = next(iter(self.feeds))
        names = [
            name
            for name in self.names
            if name in self.cuts.amplified
            if not self.cuts.is_small_angle(name, self.exposed[ValueAt(first, name)])
        ]
        return self if names == self.names else replace(self, names=names)

    def leading_to(self, output: ValueAt) -> list[ValueAt]:
        """Return the values of all stages that an output depends on, and last the output."""
        if output.name not in self._upstream:
            before = self.cuts.behind([output.name])
            self._upstream[output.name] = [name for name in self.names if name in before]
        return [
            ValueAt(output.number, name) for name in (*self._upstream[output.name], output.name)
        ]

    def feeding(self, value: ValueAt) -> set[ValueAt]:
        """Return the values at the cuts that the stage of `value` starts from."""
        names = self.cuts.behind([value.name], self._names) & self._names
        return {ValueAt(value.number, name) for name in names}

    def closeness_of(self, name: str) -> Closeness:
        """Return what the few nodes of a value's stage may round by."""
        has_products = self.cuts.has_products(name, self._names)
        return of_stage(self.cuts.epsilon_of(name, self._names), has_products=has_products)

    def weighed(
        self, outputs: Collection[ValueAt], closeness: Callable[[str], Closeness] | None = None
    ) -> Found:
        """Weigh each stage that leads to one of the outputs. By default, as a few nodes round."""
        paths = [self.leading_to(output) for output in outputs]
        wanted = {value for path in paths for value in path} & self.expectation.values.keys()

        def matters(value: ValueAt, wrong: Collection[ValueAt]) -> bool:
            return any(value in path and {*path}.isdisjoint(wrong) for path in paths)

        return Weighing(
            self.expectation,
            {value: self.exposed.get(value) for value in wanted},
            closeness or self.closeness_of,
            lambda name: self.cuts.can_jump(name, self._names),
            matters,
            inner=self._names.difference(output.name for output in outputs),
        ).differences()

    @cached_property
    def _names(self) -> set[str]:
        return {*self.names}

    @cached_property
    def _upstream(self) -> dict[str, list[str]]:
        return {}


def exposing(cpu: Cpu, model: Callable[[], ModelProto], run: RunTasks) -> Expose:
    """Return the means to have `run` give inner values of a model, which is loaded if needed."""

    @contextmanager
    def expose(names: Sequence[str], feeds: Sequence[Feed]) -> Iterator[RunFiles]:
        whole = editable(model())
        made = {name for node in whole.graph.node for name in node.output}
        with ExitStack() as stack:
            with cpu.file_of(with_outputs(whole, made.intersection(names))) as file:
                result = stack.enter_context(run([(file, feeds)]))
            yield result.files()

    return expose
