"""--axis adapter and --axis settings, on which every value is tried."""

from collections.abc import Iterator
from dataclasses import replace

from ..._judge.verdict import Verdict
from ..._report.words.swept import of_sweep
from ..._trial.adapter import distinct
from ..._trial.log.result import Result
from ..._trial.settings import settings_for
from ..._trial.setup import Setup
from ..._trial.worker.protocol import Adapter
from ..._util.text import without_flags
from ..._util.version import Version
from ..question import Conclusion
from ..start import Study
from ..sweep import Swept, sweep
from .baseline import choose_baseline
from .ordered import require_fetched


def sweep_adapters(study: Study, home: Setup) -> Result:
    every = study.model_bench.adapters
    tried = distinct(every, home.adapter)
    setups = {str(adapter.index): replace(home, adapter=adapter) for adapter in tried}
    swept = _sweep(study, setups)
    bad = study.scene(home).values_that_are(swept.fault)
    scene, then = study.scene(setups[bad[0]] if bad else home), []
    if swept.conclusion is Conclusion.DIFFERS and swept.fault is not Verdict.SLOW:
        # Is any DLL right on that GPU?
        then = without_flags(
            scene.seeking(swept.fault).again("--adapter", bad[0]), "--axis", "--dml", "--range"
        )
    return of_sweep(scene, swept, _left_out(every, tried), then)


def sweep_settings(study: Study, home: Setup) -> Result:
    ways = list(settings_for(Version.parse(home.onnxruntime)))
    names = [home.settings, *(name for name, _, lack in ways if not lack)]
    swept = _sweep(study, {name: replace(home, settings=name) for name in names})
    notes = [f"The settings {name!r} were not tried: {lack}." for name, _, lack in ways if lack]
    return of_sweep(study.scene(home), swept, notes)


def _sweep(study: Study, setups: dict[str, Setup]) -> Swept[str]:
    choose_baseline(study, setups.values())
    swept = sweep(study.lab.tryer(setups), list(setups), study.options.fault)
    require_fetched(study.lab)
    return swept


def _left_out(every: list[Adapter], tried: list[Adapter]) -> Iterator[str]:
    for adapter in every:
        name = f"Adapter {adapter.index}, {adapter.name},"
        if adapter.software:
            yield f"{name} was not tried: it is software, which onnxruntime refuses."
        elif adapter not in tried:
            twin = next(other for other in tried if other.kind == adapter.kind)
            yield f"{name} was not tried: it is the same GPU and driver as adapter {twin.index}."
    if len(tried) == 1:
        yield "This machine has no other GPU. `dmlbisect report` merges runs from several machines."
