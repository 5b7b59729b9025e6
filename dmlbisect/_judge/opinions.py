"""Weighs second opinions, since the CPU can be the wrong side."""

import math
from collections.abc import Mapping
from dataclasses import replace

from .._util.text import listed
from .bounds import OutputReference
from .compare import Difference, Zone, compare
from .tensor import Tensor, is_comparable


def dissenting(truth: OutputReference, opinions: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the opinions that differ from the reference, by name."""
    return {name: t for name, t in opinions.items() if compare(t, truth).zone is not Zone.WITHIN}


def disputed(
    found: Difference, actual: Tensor | None, truth: OutputReference, dissent: Mapping[str, Tensor]
) -> Difference:
    """An output stays wrong only if it is wrong in elements on which all references agree."""
    if found.zone is Zone.WITHIN or not dissent:
        return found
    tensors = list(dissent.values())
    comparable = all(is_comparable(tensor, truth.reference) for tensor in tensors)
    if comparable and compare(actual, truth, dissent=tensors).zone is Zone.BEYOND:
        return found
    if backers := [name for name, tensor in dissent.items() if _agree(actual, tensor, truth)]:
        return unjudged(found, f"a second opinion sides with the provider ({listed(backers)})")
    return unjudged(found, f"a second opinion agrees with neither side ({listed(dissent)})")


def unjudged(found: Difference, why: str) -> Difference:
    return replace(found, zone=Zone.UNJUDGED, score=math.inf, doubt=f", but {why}")


def _agree(actual: Tensor | None, opinion: Tensor, truth: OutputReference) -> bool:
    if opinion.shape != truth.reference.shape:
        return actual is not None and actual.shape == opinion.shape
    return compare(actual, replace(truth, reference=opinion)).zone is Zone.WITHIN
