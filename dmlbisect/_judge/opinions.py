"""Weighs second opinions, since the CPU reference can itself be wrong."""

import math
from collections.abc import Mapping
from dataclasses import replace

from .._util import listed
from .bounds import OutputReference
from .compare import Difference, Zone, compare
from .tensor import Tensor, is_comparable

Opinions = Mapping[str, Tensor]  # The key names the way in which the output was computed.


def dissenting(reference: OutputReference, opinions: Opinions) -> dict[str, Tensor]:
    """Return the opinions that differ from the reference."""
    return {way: t for way, t in opinions.items() if compare(t, reference).zone is not Zone.WITHIN}


def disputed(
    found: Difference, actual: Tensor | None, reference: OutputReference, dissent: Opinions
) -> Difference:
    """Keep an output wrong only if it is wrong in elements on which all references agree."""
    if found.zone is Zone.WITHIN or not dissent:
        return found
    tensors = list(dissent.values())
    comparable = all(is_comparable(tensor, reference.reference) for tensor in tensors)
    if comparable and compare(actual, reference, dissent=tensors).zone is Zone.BEYOND:
        return found
    if names := backers(actual, reference, dissent):
        return unjudged(found, f"a second opinion sides with the provider ({listed(names)})")
    return unjudged(found, f"a second opinion agrees with neither side ({listed(dissent)})")


def backers(actual: Tensor | None, reference: OutputReference, dissent: Opinions) -> list[str]:
    """Return the names of the opinions that side with the provider."""
    return [name for name, tensor in dissent.items() if _agree(actual, tensor, reference)]


def unjudged(found: Difference, why: str) -> Difference:
    return replace(found, zone=Zone.UNJUDGED, score=math.inf, doubt=f", but {why}")


def _agree(actual: Tensor | None, opinion: Tensor, reference: OutputReference) -> bool:
    if opinion.shape != reference.reference.shape:
        return actual is not None and actual.shape == opinion.shape
    return compare(actual, replace(reference, reference=opinion)).zone is Zone.WITHIN
