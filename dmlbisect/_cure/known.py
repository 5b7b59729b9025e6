"""Applies the catalogue to a model."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from onnx import ModelProto

from .._faults.fault import KnownFault
from .._faults.foresee import Foreseen
from .._faults.observed import Observations
from .._faults.reach import Reaching, nearby_shapes
from .._faults.rule import Applied, Rule, matches_in, nodes_of
from .._faults.scope import NotApplicable
from .._model.edit import editable
from .._search.foreseen import faults_under
from .._trial.setup import DEFAULT_SETTINGS
from .._util import listed_briefly
from .draft import Attempt, Draft, ModelToCure
from .proof import applying, proved, rewriting


def observations_for(
    to_cure: ModelToCure, faults: Sequence[KnownFault], draft: Draft | None = None
) -> Observations:
    """Run the CPU for the values on whose contents a matcher depends, if there are any."""
    model, names = editable((draft or to_cure.unchanged).model), set[str]()
    for node, scope in nodes_of(model):
        for fault in faults:
            if fault.watches and scope.is_main:
                with suppress(NotApplicable):
                    names.update(fault.watched(node, scope))
    return to_cure.observe(model, names)


def with_known_rewrites(
    draft: Draft,
    faults: Sequence[KnownFault],
    observed: Observations,
    note: Callable[[str], object],
) -> Draft:
    """Rewrite every match, with no proof yet, and note why any is left as it is."""
    left = _Refusals()
    draft = rewriting(draft, [fault.rule for fault in faults], observed, refused=left.add)
    for line in left.lines():
        note(line)
    return draft


def only_equal_ones(
    to_cure: ModelToCure,
    known: Draft,
    observed: Observations,
    note: Callable[[str], object],
    before: Draft | None = None,
) -> Draft:
    """Prove the known rewrites of the draft `before`, and leave out each that is not equal."""
    together = proved(to_cure, known)
    if not together.equality.difference:
        return together
    draft = before or to_cure.unchanged
    changes = together.changes[len(draft.changes) :]
    for rule in dict.fromkeys(change.rule for change in changes):
        alone = applying(to_cure, draft, [rule], observed) if changes[1:] else together
        if difference := alone.equality.difference:
            note(f"The rewrite for {rule.fault} was left out, since {difference}.")
        else:
            draft = alone
    return draft


class _Refusals:
    """Collects the matches that a rewrite refuses, with the first reason for each fault."""

    def __init__(self) -> None:
        self._found: dict[str, list[tuple[str, str]]] = {}

    def add(self, rule: Rule, node: str, reason: str) -> None:
        self._found.setdefault(rule.fault, []).append((node, reason))

    def lines(self) -> Iterator[str]:
        for fault, found in self._found.items():
            nodes = listed_briefly([repr(node) for node, _ in found])
            yield f"The rewrite for {fault} was left out at {nodes}, since {found[0][1]}."


def left_in(
    model: ModelProto, faults: Sequence[KnownFault], observed: Observations
) -> list[Applied]:
    return matches_in(model, [fault.rule for fault in faults], observed)


def foreseen_in(
    to_cure: ModelToCure, good: Attempt, faults: Sequence[KnownFault], observed: Observations
) -> list[Foreseen]:
    """Return the known faults that are left in a good model, and that ordinary use would meet."""
    if good.setup.settings != DEFAULT_SETTINGS or good.setup.config:
        return []  # The catalogue was measured with neither.
    own = {fault.id for fault in faults_under(to_cure.runner, good.setup)}
    candidates = [fault for fault in faults if fault.id in own]
    left = {each.rule.fault for each in left_in(good.draft.model, candidates, observed)}
    case = to_cure.case
    inputs = case.reference.record.inputs[0]
    shapes = {name: case.folder.tensor(tensor).shape for name, tensor in inputs.items()}
    reach = Reaching(good.draft.model, [fault for fault in candidates if fault.id in left])
    return reach.met_in_use(nearby_shapes(case.model, shapes, dict(good.setup.own.free_dims)))
