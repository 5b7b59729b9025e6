"""Builds the result of a sweep, or of a search among sizes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..._judge.verdict import Verdict
from ..._search.question import Conclusion
from ..._search.sizes import Sized, pattern_of
from ..._search.sweep import Swept
from ..._trial.log.result import Interval, Result
from ..._util.text import counted, listed
from .scene import DOES, Scene


def of_sweep(
    scene: Scene, swept: Swept[Any], notes: Iterable[str], next_words: Sequence[str] = ()
) -> Result:
    good, bad = scene.values_that_are(Verdict.GOOD), scene.values_that_are(swept.fault)
    on = "on" if scene.axis == "adapter" else "with"
    words = None
    if swept.conclusion in (Conclusion.DIFFERS, Conclusion.NEVER_WORKED):
        words = f"the model {scene.does(swept.fault)} {on} {_all(scene, bad)}, and "
        words += f"is good {on} {_all(scene, good)}" if good else f"is good {on} none"
    elif swept.conclusion is Conclusion.NO_FAULT:
        words = f"no fault was found: {scene.all_is_well} {on} {_all(scene, good)}"
    return _result(scene, swept, words, notes, next_words)


def of_sizes(scene: Scene, found: Sized, sizes: range) -> Result:
    swept, first, below = found.swept, found.first_bad, found.last_good
    good, bad = ([*map(int, scene.values_that_are(v))] for v in (Verdict.GOOD, swept.fault))
    name, does = scene.heading, scene.does(swept.fault)
    tried = len({trial.value for trial in scene.trials})
    notes = [f"{tried} of the {counted(len(sizes), 'size')} from {sizes[0]} to {sizes[-1]} were "]
    notes[0] += "tried, with your inputs cut or repeated."
    if swept.conclusion is Conclusion.NO_FAULT:
        words = f"no fault was found: {scene.all_is_well} at {name} = {listed(good)}"
        return _result(scene, swept, words, notes)
    if first is None or swept.fault is None:
        return _result(scene, swept, None, notes)
    suspects = range(below + 1, first + 1) if below else range(0)
    if swept.conclusion is Conclusion.DIFFERS:
        rule = pattern_of(good, bad)
        words = f"the fault is no threshold{f', and {rule}' if rule else ''}: the model {does} at "
        words += f"{name} = {listed(bad)}, and is good at {listed(good)}"
    elif below is None:
        words = f"the model {does} at the sizes that were tried, {name} = {listed(bad)}"
    else:
        exact = first if len(suspects) == 1 else f"one of {suspects[0]} to {first}"
        words = f"the smallest {name} tried at which the model {does} is {exact}; {below} is good"
    ends = {"last_good": str(below) if below else None, "first_bad": str(first), "fixed_in": None}
    stretch = Interval(fault=swept.fault.value, **ends)  # type: ignore[arg-type]
    few = tuple(map(str, suspects if len(suspects) < 1000 else (suspects[0], first)))
    return _result(scene, swept, words, notes, (), suspects=few, intervals=(stretch,), **ends)


def _all(scene: Scene, values: Sequence[str]) -> str:
    if scene.axis == "settings":
        return f"the settings {listed(map(repr, values))}"
    return listed(map(scene.name, values))


def _result(
    scene: Scene,
    swept: Swept[Any],
    words: str | None,
    notes: Iterable[str],
    next_words: Sequence[str] = (),
    **fields: Any,
) -> Result:
    other_kind_sought, scene = scene.sought, scene.seeking(swept.fault)
    then = scene.explain() if swept.fault else scene.settling() or scene.report()
    if swept.flaky:
        words, then = scene.flaky_words(swept.flaky), scene.report()
    elif words is None:
        unsure = next((trial for trial in scene.trials if trial.verdict != "good"), scene.trials[0])
        words = f"there is no answer: {scene.name(unsure.value)} is not shown good"
        words += f" ({unsure.reason})" if unsure.reason else ""
        other = Verdict(unsure.verdict).is_failure and other_kind_sought
        again = scene.again(*(["--fault", unsure.verdict] if other else []))
        then = scene.settling() or (scene.report() if unsure.undecided else again)
    sentence, notes = f"with {scene.under}, {words}.", [*notes, *_others(scene, swept.fault)]
    return scene.result(
        swept.conclusion, swept.fault, sentence, notes, next_words or then, swept.flaky, **fields
    )


def _others(scene: Scene, fault: Verdict | None) -> Iterator[str]:
    for verdict in Verdict:
        if verdict in DOES and verdict is not fault and (them := scene.values_that_are(verdict)):
            yield f"Also seen: the model {scene.does(verdict)} with {_all(scene, them)}."
