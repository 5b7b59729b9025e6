"""Puts what `explain` found into words."""

from collections.abc import Iterator, Sequence

from .._formats.verdict import Verdict
from .._search.answer import DOES
from .._trial.log.explanation import ExplanationRecord, GuiltyNode, SmallCase, Workaround
from .._util import counted, listed, listed_briefly

_ENDINGS = {
    "minimal": "No single node can go.",
    "budget": "The time budget ran out, so there may be a smaller one. The same command goes on.",
    "interrupted": "It was stopped, so there may be a smaller one. The same command goes on.",
    "unsteady": "Smaller models showed the fault only in a process that had run others before.",
}


def summary(found: ExplanationRecord) -> Iterator[str]:
    confirmed = "Fresh processes confirm it." if found.small.outputs else "It is not yet confirmed."
    some = f"A model of {len(found.guilty)} of the {found.nodes_before} nodes"
    some = some if found.nodes_before > 1 else "The model's only node"
    yield (
        f"{some} shows the fault, found in {counted(found.candidates, 'candidate')}. {confirmed} "
        f"{_ENDINGS[found.ending]}"
    )
    yield from _cause(found)
    yield from filter(None, [found.opinion])
    if found.newest_runtime:
        yield f"It shows with onnxruntime {found.newest_runtime} too, a newer one than the run's."
    yield privacy(found.small)


def _cause(found: ExplanationRecord) -> Iterator[str]:
    if found.stand_ins:
        yield "The fault needs some node next to them, so the small model has one of ours too."
    if found.needs:
        yield f"The fault needs {listed(found.needs)}."
    if not found.proven:
        yield "It is not shown that these nodes are what makes the whole model go wrong."
        return
    places = f"each of the {len(found.sites)} places" if found.sites[1:] else "these nodes"
    yield f"With the CPU's values in place of the results of {places}, this fault is gone."
    if found.rest not in (None, "good", "untestable"):
        yield f"But the model has another fault: it then {DOES[Verdict(found.rest)]}."
    for site in found.others:
        nodes = listed(f"the {node.op_type} {label(node)!r}" for node in site)
        yield f"Another fault lies in {nodes}."


def site_label(site: Sequence[GuiltyNode]) -> str:
    return ", ".join(map(label, site))


def privacy(small: SmallCase) -> str:
    if left := small.user_data:
        return f"Data of the original model remains in it: {listed_briefly(left)}."
    return (
        "None of the original's weights, inputs or names remain in it: only operators, their "
        "attributes, and whole numbers such as axes and shapes."
    )


def label(node: GuiltyNode) -> str:
    return node.name or f"(unnamed; makes {', '.join(filter(None, node.outputs))})"


def outcome(workaround: Workaround) -> str:
    return {True: "works", False: "fails", None: "untested"}[workaround.works]


def detail(workaround: Workaround) -> str:
    """Give the workaround's cost in run time, or why it is of no use."""
    if workaround.seconds is None:
        return workaround.reason
    words, ratio = f"{workaround.seconds * 1000:.3g} ms a run", f"{workaround.slowdown or 0:.2g}"
    pace = "as fast" if ratio == "1" else f"{ratio} times as long"
    return f"{words}, {pace} as without it" if workaround.slowdown else words
