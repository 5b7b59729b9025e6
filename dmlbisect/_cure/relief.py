"""Tries what is known to help where the device is removed, or memory runs out.

No node need be guilty of that, and each failed trial may reset the GPU. So few are made.
"""

from collections.abc import Iterator
from dataclasses import replace

from .._application.settings import FUSION_OFF
from .._faults.general import UNCATALOGUED
from .._faults.rewrites.jobs import CUT, cut_places
from .._faults.rule import Rule
from .._judge.make_case import make_case
from .._judge.reference import keep_inputs
from .._model.inputs.arrays import Arrays
from .._model.inputs.resize import free_sizes, resized
from .._trial.raised import DEVICE_REMOVED
from .._util import DmlBisectError, listed
from .draft import Attempt, Draft, ModelToCure
from .loop import RewriteLoop
from .proof import rewriting
from .remedies import RemedySearch

_PARTS = (4, 16)
_MOST_HALVINGS = 4


def relieved(loop: RewriteLoop, bad: Attempt) -> Attempt | None:
    """Return a good attempt with shorter jobs, which needs only the file, or with no fusion."""
    to_cure, setup = loop.to_cure, bad.setup
    say = to_cure.space.progress.say
    report = bad.outcome.record.ending.report if bad.outcome.record.ending else None
    sizes = free_sizes(to_cure.case.model, _largest_inputs(to_cure))
    is_fused = sizes.keys() <= dict(setup.own.free_dims).keys()
    for parts in _PARTS if is_fused or (report and "DmlFusedNode" in report.error) else ():
        if draft := _cut(to_cure, bad, parts):
            attempt = to_cure.attempt(draft, setup, timed=True)
            say(f"With the graph cut into {parts} jobs: {attempt.judgement.verdict.value}")
            if attempt.is_good:
                return attempt
    search = RemedySearch(loop, bad)
    no_fusion = (remedy for remedy in search.settings() if remedy.setting == FUSION_OFF)
    return next((attempt for _, attempt in search.tried(no_fusion) if attempt.is_good), None)


def good_size(to_cure: ModelToCure, bad: Attempt) -> str:
    """Return smaller sizes of the free dimensions at which the model is good, in words."""
    space, case = to_cure.space, to_cure.case
    for sizes, arrays in _halved(to_cure):
        words = listed(f"{name} = {size}" for name, size in sizes.items())
        given = keep_inputs(case.folder, [arrays]), case.source, case.reference.tolerance
        try:
            smaller = make_case(to_cure.runner, case.folder, case.model, *given)
        except DmlBisectError:
            continue  # The model does not take that size.
        own = bad.setup.own.fixing({n: sizes[n] for n, _ in bad.setup.own.free_dims if n in sizes})
        there = replace(to_cure, case=smaller)
        attempt = there.attempt(bad.draft, replace(bad.setup, own=own))
        space.progress.say(f"With {words}: {attempt.judgement.verdict.value}")
        if not attempt.outcome.exhaustion:
            return words if attempt.is_good else ""
    return ""


def _cut(to_cure: ModelToCure, bad: Attempt, parts: int) -> Draft | None:
    places = cut_places(bad.draft.model, parts)
    what = (
        "the device is removed" if bad.outcome.exhaustion == DEVICE_REMOVED else "memory runs out"
    )
    why = f"With the whole graph as one job, {what}."
    rule = Rule(UNCATALOGUED, why, lambda node, _: places.intersection(node.output), CUT)
    draft = rewriting(bad.draft, [rule], {}, passes=1)
    return None if draft is bad.draft else draft


def _halved(to_cure: ModelToCure) -> Iterator[tuple[dict[str, int], Arrays]]:
    """Yield the inputs with each of their free dimensions halved, again and again."""
    model, arrays = to_cure.case.model, _largest_inputs(to_cure)
    changed: dict[str, int] = {}
    for _ in range(_MOST_HALVINGS):
        if not (
            sizes := {n: size // 2 for n, size in free_sizes(model, arrays).items() if size > 1}
        ):
            return
        for name, size in sizes.items():
            arrays = resized(model, arrays, name, size)
        yield (changed := changed | sizes), arrays


def _largest_inputs(to_cure: ModelToCure) -> Arrays:
    case = to_cure.case
    sets = ({n: case.folder.array(t) for n, t in s.items()} for s in case.reference.record.inputs)
    return max(sets, key=lambda arrays: sum(array.size for array in arrays.values()))
