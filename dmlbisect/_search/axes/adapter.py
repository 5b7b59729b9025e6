"""--axis adapter: every GPU of this machine."""

from collections.abc import Iterator
from dataclasses import replace

from ..._formats.result import Trial
from ..._formats.verdict import Verdict
from ..._trial.adapter import distinct
from ..._trial.setup import Setup
from ..._util import listed
from ..._worker.protocol import Adapter
from ..answer import Answer
from ..finding import Conclusion
from ..options import RunOptions
from ..search import Search
from ..searching import SweepAxis
from . import DEFAULT_AXIS


class AdapterAxis(SweepAxis):
    heading, preposition, varies_gpu = "Adapter", "on", True

    def value(self, setup: Setup) -> str:
        return str(setup.adapter.index)

    def label(self, trial: Trial) -> str:
        vendor = f"{trial.vendor}, " if trial.vendor else ""
        return f"{trial.value}, {trial.adapter} ({vendor}driver {trial.driver})"

    def named(self, *trials: Trial) -> str:
        return listed(f"adapter {self.label(trial)}" for trial in trials)

    def setups(self, search: Search, own: Setup) -> list[Setup]:
        return [replace(own, adapter=gpu) for gpu in distinct(search.adapters, own.adapter)]

    def search(self, search: Search, own: Setup | None = None) -> Answer:
        answer = super().search(search, own)
        finding, tried = answer.finding, distinct(search.adapters, search.home.adapter)
        if finding.conclusion is Conclusion.DIFFERS and finding.fault is not Verdict.SLOW:
            # The next question is whether any DLL is right on the bad GPU.
            step = answer.again(DEFAULT_AXIS, adapter=self.value(answer.setup))
            answer = replace(answer, next_step=step)
        return answer.with_notes(*_left_out(search.adapters, tried))

    def leads(self, answer: Answer) -> Iterator[tuple[str, RunOptions]]:
        if answer.finding.fault and len(distinct(answer.search.adapters)) > 1:
            yield "your other GPUs", answer.again(self.name)


def _left_out(every: list[Adapter], tried: list[Adapter]) -> Iterator[str]:
    for adapter in every:
        name = f"Adapter {adapter.index}, {adapter.name},"
        if adapter.software and adapter not in tried:
            yield f"{name} was not tried: it is software. To try it, give --adapter warp."
        elif adapter not in tried:
            twin = next(other for other in tried if other.kind == adapter.kind)
            yield f"{name} was not tried: it is the same GPU and driver as adapter {twin.index}."
    if len(tried) == 1:
        yield "This machine has no other GPU. `dmlbisect report` merges runs from several machines."
