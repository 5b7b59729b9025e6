"""Measures the stages of a model whose outputs are not plainly good."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from onnx import ModelProto

from ..._judge.bounds import OutputReference
from ..._judge.compare import Difference, Zone, compare
from ..._judge.noise import sizes_of
from ..._judge.stages import StageEvidence
from ..._judge.tensor import open_tensor, pieces
from ..._model import graph
from ..._model.edit import editable, with_outputs
from ..._model.model import load
from ..._model.variants import Variants
from ..case import TestCase, feeds_of
from ..draws import reference_tasks, references_of
from ..evidence import Ending
from ..feeds import Tasks
from ..pool import JobResult
from ..reference import RUNS, Output
from .cuts import Cuts, given_name, thinned

Run = Callable[[Tasks], AbstractContextManager[JobResult]]
Files = Mapping[str, Path]
_MOST_BYTES = 1 << 28  # of the values at the cuts, which the CPU writes in each of its runs
_UNSTEADY = Difference(Zone.UNJUDGED, np.inf, "differs from run to run on the CPU")


@dataclass(frozen=True)
class _Measured:
    """One way of cutting, on one set of inputs."""

    cuts: list[str]
    given: Files  # the outputs and the values at the cuts, from the side that is judged
    expected: Mapping[str, OutputReference | None]
    inner: Mapping[str, Difference]


class Stages(ExitStack):
    """Measures each way of cutting when it is first needed, and keeps its files until it is closed.

    `file` holds the model that gave the outputs, which `on_tried` runs as it was run then.
    """

    def __init__(
        self, case: TestCase, variants: Variants, file: Path, on_tried: Run, on_cpu: Run
    ) -> None:
        super().__init__()
        self._case, self._variants, self._file = case, variants, file
        self._on_tried, self._on_cpu = on_tried, on_cpu
        self._measured: dict[tuple[int, tuple[str, ...]], _Measured | None] = {}
        self._states: dict[int, Files] = {}

    def follow(self, ending: Ending, at: Path | None) -> None:
        """Start each step from the state that the judged side had there, and not from the CPU's."""
        state, pairs = dict[str, Path](), dict(self._case.reference.record.carry)
        for number, run in enumerate(ending.report.outputs[0][::RUNS] if pairs else (), 1):
            given = {n: at / t if at else self._case.folder.tensor_path(t) for n, t in run.items()}
            renewed = (n for n in pairs.keys() & given if open_tensor(given[n]).size)
            self._states[number] = state = state | {pairs[name]: given[name] for name in renewed}

    def evidence(self, output: Output) -> Iterator[StageEvidence | None]:
        """Yield what each way of cutting shows of an output, the amplifiers' own cuts first."""
        return (self._evidence(output, cuts) for cuts in self._cuts.ways)

    def _evidence(self, output: Output, cuts: Sequence[str]) -> StageEvidence | None:
        if not self._cuts.upstream(output.name, cuts):
            return None
        if (key := (output.number, (*cuts,))) not in self._measured:
            self._measured[key] = self._measure(*key)
        if not (found := self._measured[key]) or not (last := found.expected.get(output.name)):
            return None
        inner = {name: found.inner[name] for name in self._cuts.upstream(output.name, found.cuts)}
        makers = {name: graph.label(self._cuts.makers[name]) for name in inner}
        exposed = open_tensor(found.given[output.name]) if output.name in found.given else None
        can_jump = any(map(self._cuts.can_jump, inner))
        return StageEvidence(inner, makers, last, exposed, can_jump) if inner else None

    @cached_property
    def _cuts(self) -> Cuts:
        return Cuts(self._variants.original)

    @cached_property
    def _tried(self) -> ModelProto:
        is_own = self._file == self._case.model.path
        return editable(self._variants.original if is_own else load(self._file))

    def _measure(self, number: int, cuts: Sequence[str]) -> _Measured | None:
        case, record = self._case, self._case.reference.record
        (feed,) = feeds_of(case.folder, record.inputs[number : number + 1], 1)
        feed = {**feed, **self._states.get(number, {})}
        made = {name for node in self._tried.graph.node for name in node.output}
        given = self._exposed([name for name in cuts if name in made], feed)
        if not (cuts := self._worth_judging([name for name in cuts if name in given], given)):
            return None
        values = {name: np.load(given[name]) for name in cuts}
        arrays = {name: np.load(file) for name, file in feed.items()}
        arrays |= {given_name(name): array for name, array in values.items()}
        feed = {**feed, **{given_name(name): given[name] for name in cuts}}
        scratch = Path(self.enter_context(tempfile.TemporaryDirectory(dir=self._variants.folder)))

        def file_of(model: ModelProto, name: str) -> Path:
            return self._variants.file_of(model, f"stages-{name}")

        tasks = reference_tasks(self._cuts.cut_model(values), file_of, [arrays], [feed], scratch)
        result = self.enter_context(self._on_cpu(tasks))
        # A guess at the noise would not do, since it knows nothing of the amplifiers.
        if len(done := result.ending.report.outputs) < 2:
            return None
        found = references_of(
            done, result.folder, 0, case.model.arithmetic.epsilon, case.model.caches
        )
        expected = {name: each for name, each, _ in found}
        inner = {
            name: compare(open_tensor(given[name]), each) if (each := expected[name]) else _UNSTEADY
            for name in cuts
        }
        return _Measured(cuts, given, expected, inner)

    def _exposed(self, cuts: Sequence[str], feed: Files) -> Files:
        """Run the model with more outputs. DirectML leaves them all unwritten if one is empty."""
        if not cuts:
            return {}
        file = self._variants.file_of(with_outputs(self._tried, cuts), "stages-exposed")
        result = self.enter_context(self._on_tried([(file, [feed])]))
        runs = [run for task in result.ending.report.outputs for run in task]
        given = {name: result.folder / file for run in runs for name, file in run.items()}
        filled = [name for name in cuts if name not in given or open_tensor(given[name]).size]
        return given if filled == cuts else self._exposed(filled, feed)

    def _worth_judging(self, cuts: Sequence[str], given: Files) -> list[str]:
        """Leave out small angles, and as many other values as it takes to keep to the limit."""
        cuts = [name for name in cuts if not self._cuts.is_idle(name, _peaks(given[name]))]
        size = sum(given[name].stat().st_size for name in cuts)
        return thinned(cuts, max(1, len(cuts) * _MOST_BYTES // max(size, _MOST_BYTES)))


def _peaks(file: Path) -> Iterator[float]:
    """Yield the largest size in each piece of a tensor."""
    return (float(sizes_of(piece).max()) for (piece,) in pieces(open_tensor(file)))
