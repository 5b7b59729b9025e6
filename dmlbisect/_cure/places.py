"""Proves each rewritten place equal to the original on its own.

That is cheaper than the whole model, and reaches sizes, values and branches that its inputs don't.
"""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from onnx import ModelProto

from .._faults.conditions import BY_EXTREME
from .._faults.place import Place
from .._faults.rule import Applied, name_of
from .._judge.cpu import for_reference
from .._model.edit import editable
from .._model.inputs.arrays import Array, Arrays
from .._model.inputs.vary import Extreme
from .._model.unsigned import has_inexact_products
from .._trial.feeds import Feed, save_feed
from .._trial.runner import UNOPTIMISED
from .draft import Equality, ModelToCure
from .place_inputs import Draw, drawn_for, needs_example
from .sameness import LEAST_SECONDS, is_equal, within_noise

_MOST_JUDGED = 2  # So many small differences at one place are held against its noise.
_EXTREME_ROOM = 64  # Extreme values may differ by this many times more.
_EIGHT_BIT_ROOM = 4  # This is far less than rounding to 8 bits makes.


@dataclass
class _Tally:
    """What the places have shown so far."""

    drawn: int = 0
    conditions: list[str] = field(default_factory=list)
    untried: list[str] = field(default_factory=list)


def with_places_proved(
    to_cure: ModelToCure, changed: ModelProto, changes: Sequence[Applied], proof: Equality
) -> Equality:
    """Add to the proof so far. One place stands for all that are just like it."""
    kinds = {(each.rule, place.kind): (each, place) for each in changes for place in each.places}
    needed = {n for _, p in kinds.values() for n, each in p.operands.items() if needs_example(each)}
    tally, model = _Tally(), editable(changed)
    with to_cure.space.progress.working("Comparing each rewritten place on the CPU"):
        met = dict(to_cure.values(model, needed))
        for change, place in kinds.values():
            if difference := _difference(to_cure, changed, change, place, met, tally):
                return Equality(f"on the CPU the node {name_of(place.node)!r} {difference}")
    return replace(
        proof,
        conditions=(*dict.fromkeys([*proof.conditions, *tally.conditions]),),
        drawn=proof.drawn + tally.drawn,
        untried=(*proof.untried, *tally.untried),
    )


def _difference(
    to_cure: ModelToCure,
    like: ModelProto,
    change: Applied,
    place: Place,
    met: Arrays,
    tally: _Tally,
) -> str:
    """Return how a rewritten place differs on ordinary inputs, or else add to the `tally`."""
    if not place.results:
        return ""
    declared = {condition.extreme for condition in change.rule.rewrite.conditions}
    place, draws = drawn_for(place, met, [each for each in Extreme if each not in declared])
    original, changed = place.models(like)
    before = to_cure.variants.file_of(for_reference(original), "place-before")
    after = to_cure.variants.file_of(for_reference(changed), "place-after")
    extremes, count, judged = set[Extreme](), 0, 0
    for draw, old, new in _results(to_cure, before, after, draws):
        room = _EXTREME_ROOM if draw.extreme else 1
        if old.keys() == new.keys() and all(_is_near(old[name], new[name], room) for name in old):
            count += 1
        elif draw.extreme:
            extremes.add(draw.extreme)
        elif not _has_shapes_of(old, new) or (
            (judged := judged + 1) <= _MOST_JUDGED
            and within_noise(to_cure, (original, changed), draw.arrays, old, new).is_failure
        ):
            shapes = ", ".join(str([*array.shape]) for array in draw.arrays.values())
            return f"is not equal to the original with inputs of shape {shapes}"
    if difference := _as_they_are(to_cure, original, changed, draws, tally):
        return difference
    found = (
        condition for extreme, condition in BY_EXTREME.items() if extreme in extremes - declared
    )
    tally.conditions += [condition.of(f"a rewritten {place.node.op_type}") for condition in found]
    tally.drawn += count
    if not count:
        tally.untried.append(name_of(place.node))
    return ""


def _as_they_are(
    to_cure: ModelToCure,
    original: ModelProto,
    changed: ModelProto,
    draws: Sequence[Draw],
    tally: _Tally,
) -> str:
    """Compare again with `accuracy_level`, by which a user's CPU may round an input to 8 bits."""
    if not (has_inexact_products(original) or has_inexact_products(changed)):
        return ""
    file_of, ordinary = to_cure.variants.file_of, [draw for draw in draws if not draw.extreme]
    before, after = file_of(original, "place-before"), file_of(changed, "place-after")

    def are_near(one: Path) -> bool:
        pairs = ((old, new) for _, old, new in _results(to_cure, one, after, ordinary))
        return all(
            n in new and _is_near(old[n], new[n], _EIGHT_BIT_ROOM)
            for old, new in pairs
            for n in old
        )

    if are_near(before):
        return ""
    if not are_near(file_of(for_reference(original), "place-exact")):
        return "is rounded to 8 bits in another way than in the original"
    tally.conditions.append("the CPU does not round to 8 bits, as accuracy_level allows it to")
    return ""


def _results(
    to_cure: ModelToCure, before: Path, after: Path, draws: Sequence[Draw]
) -> Iterator[tuple[Draw, Arrays, Arrays]]:
    """Yield each draw that the original takes, with its results before and after the rewrite."""
    with tempfile.TemporaryDirectory(dir=to_cure.space.scratch) as scratch:
        feeds = [save_feed(draw.arrays, Path(scratch), str(n)) for n, draw in enumerate(draws)]
        olds = _outputs(to_cure, before, feeds)
        taken = [n for n, old in enumerate(olds) if old]
        news = _outputs(to_cure, after, [feeds[n] for n in taken])
    return ((draws[n], olds[n], new) for n, new in zip(taken, news, strict=True))


def _outputs(to_cure: ModelToCure, model: Path, feeds: Sequence[Feed]) -> list[Arrays]:
    """Return no outputs for a feed that is refused, or on which the CPU crashes or hangs."""
    if not feeds:
        return []
    case = to_cure.case
    with to_cure.runner.run_reference(
        case.source,
        [(model, feeds)],
        case.model.arithmetic,
        UNOPTIMISED,
        LEAST_SECONDS + 10 * case.reference.record.seconds,
        lenient=True,
    ) as result:
        if (report := result.ending.report).stage == "done":
            return result.arrays()
    if report.stage != "run" or len(feeds) == 1:
        return [{} for _ in feeds]
    half = len(feeds) // 2
    return _outputs(to_cure, model, feeds[:half]) + _outputs(to_cure, model, feeds[half:])


def _has_shapes_of(old: Arrays, new: Arrays) -> bool:
    return all(name in new and new[name].shape == array.shape for name, array in old.items())


def _is_near(old: Array, new: Array, room: float) -> bool:
    """Compare one node's results. They may lose a few steps of the largest, where a sum cancels."""
    finite = old[np.isfinite(old)] if old.dtype.kind == "f" else np.zeros(0)
    return is_equal(old, new, room * float(np.abs(finite).max(initial=0)))
