"""Applies the catalogue to a model."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from onnx import ModelProto

from ..._faults.catalogue import faults_of
from ..._faults.fault import KnownFault
from ..._faults.rule import PASSES, Applied, Rule, matches_in, nodes_of, rewritten
from ..._faults.scope import NotApplicable, Observations
from ..._model.edit import editable
from ..._trial.runner import Runner
from ..._trial.setup import Setup
from .draft import Draft, Subject
from .equality import prove_equal


def faults_under(runner: Runner, setup: Setup) -> list[KnownFault]:
    """Return the known faults of the setup's DLL and runtime. Other providers have none."""
    dll = runner.installations.dll(setup)
    return faults_of(dll.version, setup.runtime) if dll else []


def observations_for(subject: Subject, faults: Sequence[KnownFault]) -> Observations:
    """Run the CPU for the values on whose contents a matcher depends, if there are any."""
    model, names = editable(subject.unchanged.model), set[str]()
    for node, scope in nodes_of(model):
        for fault in faults:
            if fault.watches and scope.is_main:
                with suppress(NotApplicable):
                    names.update(fault.watched(node, scope))
    return subject.observe(model, names)


def with_known_rewrites(
    subject: Subject,
    faults: Sequence[KnownFault],
    observed: Observations,
    note: Callable[[str], object],
) -> Draft:
    """Rewrite every match. A rewrite that the CPU shows to change the model is left out."""
    draft, rules = subject.unchanged, [fault.rule for fault in faults]
    together = applying(subject, draft, rules, observed)
    if not together.equality.difference:
        return together
    for rule in (change.rule for change in together.changes):
        if difference := (alone := applying(subject, draft, [rule], observed)).equality.difference:
            note(f"The rewrite for {rule.fault} was left out, since {difference}.")
        else:
            draft = alone
    return draft


def applying(
    subject: Subject,
    draft: Draft,
    rules: Sequence[Rule],
    observed: Observations,
    passes: int = PASSES,
) -> Draft:
    """Return the draft with more changes and its proof on the CPU, or `draft` if none applies."""
    model, changes = rewritten(draft.model, rules, observed, passes)
    if not changes:
        return draft
    return Draft(model, (*draft.changes, *changes), prove_equal(subject, model))


def left_in(
    model: ModelProto, faults: Sequence[KnownFault], observed: Observations
) -> list[Applied]:
    return matches_in(model, [fault.rule for fault in faults], observed)
