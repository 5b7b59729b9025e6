"""What the reader should know beside the headline of a search among releases."""

from collections.abc import Iterator

from ..._env import history
from ..._env.providers import PROVIDERS
from ..._judge.verdict import Verdict
from ..._search.question import Conclusion, Doubt
from ..._search.stretches import suspects
from ..._util.text import listed
from ..._util.version import Version
from .facts import Facts
from .remarks import install_line


def notes(facts: Facts) -> Iterator[str]:
    finding, scene = facts.finding, facts.scene
    yield from _recommendation(facts)
    yield from _conversion(facts)
    yield from _mismatches(facts)
    yield from _gaps(facts)
    for other in finding.stretches:
        if other != finding.headline and finding.doubt is not Doubt.GOOD_IS_BAD:
            span = " to ".join(map(str, dict.fromkeys((other.first_bad, other.last_bad))))
            yield f"Also seen: {scene.heading} {span} {scene.does(other.fault)}."

    others = sorted(r for r, verdict in finding.verdicts.items() if verdict is Verdict.OTHER_ERROR)
    if others and finding.fault is Verdict.ERROR:
        yield f"{scene.heading} {listed(others)} raised another error than the one sought."


def _recommendation(facts: Facts) -> Iterator[str]:
    release, scene = facts.finding.recommended, facts.scene
    if not release or facts.finding.conclusion not in (Conclusion.REGRESSION, Conclusion.FIXED):
        return
    if scene.axis == "ort":
        line = install_line(release, PROVIDERS[scene.setup.provider])
        yield f"Use onnxruntime {release}, the newest shown good with {scene.under}: {line}"
        return
    own, there = facts.own_runtime, facts.on_own_runtime
    runtime = Version.parse(scene.setup.onnxruntime or "0")
    if not facts.recommended:
        yield (
            f"No pin is recommended: DirectML {release} is not good with your own model and "
            f"onnxruntime {own}, and onnxruntime {runtime} does not load your model."
        )
        return
    yield f"Use DirectML {release}, the newest release shown good: {facts.recommended_dll}"
    if there and not facts.keeps_runtime:
        yield (
            f"onnxruntime has to go back too: under {own}, DirectML {release} is not good. On "
            f"Python 3.{history.series_of(runtime).pythons[-1]} or older, run: "
            f"{install_line(runtime)}"
        )


def _conversion(facts: Facts) -> Iterator[str]:
    for runtime in facts.converted_for:
        series, kept = history.series_of(runtime), str(runtime) == facts.scene.setup.onnxruntime
        yield (
            f"onnxruntime {runtime} reads up to IR version {series.max_ir} and opset "
            f"{series.max_opset}, so it ran a conversion of the model that is equal on the CPU"
            + (f": {facts.converted}" if kept else ".")
        )


def _mismatches(facts: Facts) -> Iterator[str]:
    scene, own, verdicts = facts.scene, facts.own_runtime, facts.first.verdicts
    errors = Verdict.ERROR, Verdict.OTHER_ERROR
    raising = sorted(r for r in facts.question.mismatched if verdicts.get(r) in errors)
    if not raising:
        if facts.still_hidden:
            yield f"The oldest releases need an older onnxruntime, but {facts.still_hidden}."
        return
    if scene.axis == "ort":
        text = (
            f"Errors from onnxruntime {listed(raising)} may only be features that {scene.under} "
            "lacks: they were made for a newer DLL."
        )
    else:
        text = f"Errors from DirectML {listed(raising)} may only be features that such old DLLs "
        made_for = own and history.series_of(Version.parse(own)).directml
        text += f"lack: onnxruntime {own} was made for {made_for}." if own else "lack."
        if own and scene.setup.onnxruntime != own:
            text += f" So the answer comes from {scene.under}."
    if facts.still_hidden:
        text += f" Going further back did not help: {facts.still_hidden}."
    elif facts.finding.fault is None:
        text += " To search for such errors, give --fault error."
    yield text


def _gaps(facts: Facts) -> Iterator[str]:
    finding, question = facts.finding, facts.question
    if finding.conclusion is Conclusion.REGRESSION and finding.headline:
        unknown = suspects(finding.headline, question.existing)[:-1]
        what = "Suspects"
    elif finding.conclusion in (Conclusion.NO_FAULT, Conclusion.NEVER_WORKED):
        runtime = facts.scene.axis == "directml" and Version.find(facts.scene.setup.onnxruntime)
        oldest = history.series_of(runtime).oldest_directml if runtime else Version(())
        low, high = max(oldest, question.good or oldest), question.bad
        unknown = [release for release in question.existing if low <= release <= (high or release)]
        what = "Releases"
    else:
        return
    if absent := [release for release in unknown if release not in question.releases]:
        yield f"{what} that no source has, and so were not tried: {listed(absent)}."
    if skipped := [r for r in unknown if finding.verdicts.get(r) is Verdict.UNTESTABLE]:
        yield f"{what} that could not be tested: {listed(skipped)}."
