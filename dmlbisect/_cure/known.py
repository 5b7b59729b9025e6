"""Applies the catalogue to a model."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version

from onnx import ModelProto

from .._faults.catalogue import faults_of
from .._faults.fault import KnownFault
from .._faults.observed import Observations
from .._faults.rule import PASSES, Applied, Refused, Rule, matches_in, nodes_of, rewritten
from .._faults.scope import NotApplicable
from .._model.edit import editable
from .._trial.log.cure import EqualityRecord
from .._trial.runner import Runner
from .._trial.setup import Setup
from .._util import files, listed_briefly
from .draft import Draft, Equality, ModelToCure
from .equality import prove_equal
from .places import with_places_proved


def faults_under(runner: Runner, setup: Setup) -> list[KnownFault]:
    """Return the known faults of the setup's DLL and runtime. Other providers have none."""
    dll = runner.dll(setup)
    return faults_of(dll.version, setup.runtime, shared=setup.own.shares_buffers) if dll else []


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
    to_cure: ModelToCure,
    faults: Sequence[KnownFault],
    observed: Observations,
    note: Callable[[str], object],
) -> Draft:
    """Rewrite every match, and note why any is left as it is."""
    draft, rules, left = to_cure.unchanged, [fault.rule for fault in faults], _Refusals()
    together = applying(to_cure, draft, rules, observed, refused=left.add)
    for line in left.lines():
        note(line)
    if not together.equality.difference:
        return together
    for rule in dict.fromkeys(change.rule for change in together.changes):
        alone = applying(to_cure, draft, [rule], observed) if together.changes[1:] else together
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


def applying(
    to_cure: ModelToCure,
    draft: Draft,
    rules: Sequence[Rule],
    observed: Observations,
    passes: int = PASSES,
    refused: Refused | None = None,
) -> Draft:
    """Return the draft with more changes and its proof on the CPU, or `draft` if none applies."""
    model, changes = rewritten(draft.model, rules, observed, passes, refused)
    if not changes:
        return draft
    folder, earlier = to_cure.case.folder, draft.equality
    so_far = earlier.conditions, earlier.drawn, earlier.untried
    digest = files.bytes_digest(model.SerializeToString())
    tolerance = to_cure.case.reference.tolerance
    key = files.text_digest(
        to_cure.case.reference.record.key, digest, so_far, tolerance, version("dmlbisect")
    )
    logged = [r for r in folder.records if isinstance(r, EqualityRecord) and r.key == key]
    if logged and (equality := Equality.of(logged[-1], folder)):
        return Draft(model, (*draft.changes, *changes), equality)
    places = Equality("", (), earlier.conditions, earlier.drawn, earlier.untried)
    equality = places = with_places_proved(to_cure, model, changes, places)
    if not (places.difference or (equality := prove_equal(to_cure, model)).difference):
        conditions = (*dict.fromkeys([*places.conditions, *equality.conditions]),)
        equality = replace(
            equality, conditions=conditions, drawn=places.drawn, untried=places.untried
        )
    folder.append(equality.logged_as(key, folder))
    return Draft(model, (*draft.changes, *changes), equality)


def left_in(
    model: ModelProto, faults: Sequence[KnownFault], observed: Observations
) -> list[Applied]:
    return matches_in(model, [fault.rule for fault in faults], observed)
