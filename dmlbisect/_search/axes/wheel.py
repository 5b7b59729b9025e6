"""--axis wheel: is it the DLL or onnxruntime? Crosses two wheels, and bisects the one at fault."""

from dataclasses import replace

from ..._env.runtime import choose_runtime
from ..._judge.verdict import Verdict
from ..._trial.log.result import Result
from ..._trial.setup import Setup
from ..._util.version import Version
from ..cross import Blame, blame
from ..question import Conclusion
from ..start import Study
from ..sweep import fault_among
from .baseline import choose_baseline
from .directml import bisect_directml
from .ordered import require_fetched
from .ort import Runtimes, bisect_runtimes


def cross_wheels(study: Study) -> Result:
    lab, options, runtimes = study.lab, study.options, Runtimes(study)
    old, new = (
        _as_shipped(study, flag, wheel)
        for flag, wheel in (("--good", options.good), ("--bad", options.bad))
    )
    mixed = replace(old, directml=new.directml), replace(new, directml=old.directml)
    corners = list(dict.fromkeys([new, old, *mixed]))
    choose_baseline(study, (), old)
    tryer = lab.tryer({corner: corner for corner in corners}, runtimes.attempt)
    fault = fault_among([tryer.verdict(new)], options.fault)
    found = None
    if fault and tryer.verdict(old) is Verdict.GOOD:
        for corner in corners:
            tryer.verdict(corner)
        known = tryer.known()
        decisive = [corner for corner in corners if known[corner] in (fault, Verdict.GOOD)]
        if doubt := tryer.confirm(decisive):
            return _no_blame(study, new, doubt.fault, [c.value("wheel") for c in doubt.flaky])
        dll_alone, runtime_alone = (tryer.known()[corner] for corner in mixed)
        # A new runtime often can't drive an old DLL, which says nothing of the user's error.
        mismatch = runtime_alone is Verdict.ERROR and old.directml != new.directml
        found = blame(fault, dll_alone, Verdict.UNTESTABLE if mismatch else runtime_alone)
    if not (fault and found):
        return _no_blame(study, new, fault, [])
    table = "; ".join(
        f"{corner.value('wheel')}: {tryer.known()[corner].value}" for corner in corners
    )
    notes = [f"The wheels, crossed: {table}."]
    results = _bisect(
        replace(study, options=replace(options, fault=fault)), found, old, new, runtimes
    )
    notes += [f"As for onnxruntime: {other.headline}" for other in results[:-1]]
    notes += runtimes.notes() if results[-1].axis == "directml" else ()
    return replace(
        result := results[-1],
        blamed=found.culprit,
        headline=f"{found.words}. {result.headline}",
        notes=(*notes, *result.notes),
        cpu_differs=runtimes.differing,
    )


def _as_shipped(study: Study, flag: str, wheel: Version | None) -> Setup:
    runtime = choose_runtime(study.lab.space, study.model_bench.model, str(wheel), None, flag)
    dll = study.offer_dll_of(runtime.version)
    return replace(study.home, onnxruntime=str(runtime.version), directml=str(dll))


def _bisect(study: Study, found: Blame, old: Setup, new: Setup, runtimes: Runtimes) -> list[Result]:
    """The last is that of the DLL, if both are at fault."""
    results = []
    if found.culprit != "directml":
        study.lab.axis = "ort"
        dll = (new if found.runtime_under_new else old).directml
        results.append(bisect_runtimes(study, dll, runtimes))
    if found.culprit != "onnxruntime":
        study.lab.axis = "directml"
        runtime = (new if found.dll_under_new else old).onnxruntime
        good, bad = (Version.parse(setup.directml or "") for setup in (old, new))
        options = replace(study.options, axis="directml", good=good, bad=bad, ort=runtime)
        home = replace(study.home, onnxruntime=runtime)
        results.append(bisect_directml(replace(study, options=options, home=home)))
    return results


def _no_blame(study: Study, new: Setup, fault: Verdict | None, flaky: list[str]) -> Result:
    require_fetched(study.lab)
    scene = study.scene(new)
    if flaky:
        words = f"{scene.flaky_words(flaky)}."
        return scene.result(Conclusion.FLAKY, fault, words, (), scene.report(), flaky)
    if scene.trials[0].verdict == Verdict.GOOD.value:
        words = f"not reproduced: {scene.all_is_well} with the bad wheel, {new.value('wheel')}."
        return scene.result(Conclusion.NO_FAULT, None, words, (), scene.report(), reproduced=False)
    each = {t.value: f"{t.verdict}{t.reason and f' ({t.reason})'}" for t in scene.trials}
    words = f"neither can be blamed: {'; '.join(f'{k} is {v}' for k, v in each.items())}."
    scene = scene.seeking(fault)
    then = scene.settling() or replace(scene, steering=[]).again("--axis", "directml")
    return scene.result(Conclusion.INCONCLUSIVE, fault, words, (), then)
