"""Tests whether the nodes of a small model cause the fault in the model that it was cut from.

A place is cured by feeding the CPU's values in place of its results. This module does no I/O.
"""

import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from . import cuts
from .case import Array, Case
from .shrinker import Predicate
from .sites import Site, sites_in

_AT_ONCE = 32  # one run on the CPU computes the inputs of this many places


@dataclass(frozen=True)
class Occurrences:
    """All places of one pattern in a model, in the order of its nodes."""

    source: Site  # the place that the small model was cut from
    sites: list[Site]
    _predicate: Predicate
    _keep_upstream: bool

    def cured(self, case: Case, count: int | None = None) -> Case | None:
        """Return `case` with the first `count` places cured, or None if a value can't be fed."""
        origins = {n.origin for site in self.sites[:count] for n in (*site.nodes, *site.between)}
        gone = [node for node in case.nodes if node.origin in origins]
        # An error is raised by a node whether or not the outputs depend on it.
        ends = [name for node in gone for name in node.reads if name in case.flowing]
        outputs = (*case.outputs, *(ends if self._keep_upstream else ()))
        nodes = tuple(node for node in case.nodes if node.origin not in origins)
        part = replace(case, nodes=nodes, outputs=outputs).pruned()
        return cuts.fed(case, part, _values(case, [part], self._predicate))

    def culprit(self, case: Case) -> Site:
        """Return the place whose cure ends the fault in `case`, once those before it are cured.

        The caller must have checked that curing all places ends the fault.
        """

        def is_ended(count: int) -> bool:
            rest = self.cured(case, count)
            return not (rest and rest.nodes and self._predicate.fails(rest))

        counts = range(1, len(self.sites))
        return self.sites[bisect.bisect_left(counts, True, key=is_ended)]


def occurrences_of(
    whole: Case,
    small: Case,
    predicate: Predicate,
    shows: Callable[[Case], bool],
    *,
    keep_upstream: bool,
) -> Occurrences:
    """Find the places that have the pattern of `small`, and show the fault when run alone."""
    source, others = sites_in(whole, small)
    sites, stand_ins = [source], [node for node in small.nodes if node not in small.own_nodes]
    before = any(node.reads[0] in small.feed for node in stand_ins)
    after = any(node.proto.output[0] in small.outputs for node in stand_ins)
    for start in range(0, len(others), _AT_ONCE):
        parts = {site: _alone(whole, site) for site in others[start : start + _AT_ONCE]}
        values = _values(whole, list(parts.values()), predicate)
        for site, part in parts.items():
            alone = cuts.fed(whole, part, values)
            if alone and shows(cuts.with_stand_ins(alone, before=before, after=after)):
                sites.append(site)
    position = {node: at for at, node in enumerate(whole.nodes)}
    sites.sort(key=lambda site: max(position[node] for node in site.nodes))
    return Occurrences(source, sites, predicate, keep_upstream)


def _alone(whole: Case, site: Site) -> Case:
    members = {*site.nodes, *site.between}
    nodes = tuple(node for node in whole.nodes if node in members)
    inner = {name for node in nodes for name in node.reads}
    outputs = [name for node in nodes for name in whole.results(node) if name not in inner]
    return replace(whole, nodes=nodes, outputs=tuple(outputs)).pruned()


def _values(whole: Case, parts: Sequence[Case], predicate: Predicate) -> dict[str, Array]:
    ends = [name for part in parts for name in cuts.loose_ends(whole, part)]
    return predicate.values(cuts.ending_at(whole, ends)) if ends else {}
