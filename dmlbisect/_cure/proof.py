"""Changes a draft, and proves it equal to the original on the CPU."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version

from .._faults.observed import Observations
from .._faults.rule import PASSES, Refused, Rule, rewritten
from .._trial.log.cure import EqualityRecord
from .._util import files
from .draft import Draft, Equality, ModelToCure
from .equality import prove_equal
from .places import with_places_proved


def rewriting(
    draft: Draft,
    rules: Sequence[Rule],
    observed: Observations,
    passes: int = PASSES,
    refused: Refused | None = None,
) -> Draft:
    """Return the draft with more changes that are not yet proved, or `draft` if none applies."""
    model, changes = rewritten(draft.model, rules, observed, passes, refused)
    if not changes:
        return draft
    return Draft(model, (*draft.changes, *changes), draft.equality, (*draft.unproved, *changes))


def applying(
    to_cure: ModelToCure,
    draft: Draft,
    rules: Sequence[Rule],
    observed: Observations,
    passes: int = PASSES,
) -> Draft:
    """Return the draft with more changes and its proof, or `draft` if none applies."""
    changed = rewriting(draft, rules, observed, passes)
    return draft if changed is draft else proved(to_cure, changed)


def proved(to_cure: ModelToCure, draft: Draft) -> Draft:
    """Return the draft with what the CPU shows of it, which may be a difference."""
    if not draft.unproved:
        return draft
    folder, reference, earlier = to_cure.case.folder, to_cure.case.reference, draft.equality
    so_far = earlier.conditions, earlier.drawn, earlier.untried
    about = reference.record.key, draft.digest, so_far, reference.tolerance
    key = files.text_digest(*about, version("dmlbisect"))
    logged = folder.last(EqualityRecord, key)
    if not (equality := logged and Equality.of(logged, folder)):
        equality = _compared(to_cure, draft)
        folder.append(equality.logged_as(key, folder))
    return Draft(draft.model, draft.changes, equality)


def _compared(to_cure: ModelToCure, draft: Draft) -> Equality:
    """Compare each new place on its own, and then the whole model."""
    earlier = draft.equality
    places = Equality("", (), earlier.conditions, earlier.drawn, earlier.untried)
    places = with_places_proved(to_cure, draft.model, draft.unproved, places)
    if places.difference:
        return places
    whole = prove_equal(to_cure, draft.model)
    if whole.difference:
        return whole
    conditions = (*dict.fromkeys([*places.conditions, *whole.conditions]),)
    return replace(whole, conditions=conditions, drawn=places.drawn, untried=places.untried)
