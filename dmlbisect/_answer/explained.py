"""An explanation, in words."""

from collections.abc import Iterator

from .._core.text import counted, listed
from .._log.explanation import ExplanationRecord, GuiltyNode, SmallCase, Workaround

_ENDINGS = {
    "minimal": "No single node can go.",
    "budget": "The time budget ran out, so there may be a smaller one. The same command goes on.",
    "interrupted": "It was stopped, so there may be a smaller one. The same command goes on.",
    "unsteady": "Smaller models showed the fault only in a process that had run others before.",
}


def summary(found: ExplanationRecord) -> Iterator[str]:
    confirmed = "Fresh processes confirm it." if found.small.outputs else "It is not yet confirmed."
    yield (
        f"A model of {len(found.guilty)} of the {counted(found.nodes_before, 'node')} shows the "
        f"fault, found in {counted(found.candidates, 'candidate')}. {confirmed} "
        f"{_ENDINGS[found.ending]}"
    )
    yield privacy(found.small)


def privacy(small: SmallCase) -> str:
    if left := small.user_data:
        more = [f"{len(left) - 5} more"] if len(left) > 6 else left[5:]
        return f"Data of the original model remains in it: {listed([*left[:5], *more])}."
    return (
        "None of the original's weights, inputs or names remain in it: only operators, their "
        "attributes, and whole numbers such as axes and shapes."
    )


def label(node: GuiltyNode) -> str:
    return node.name or f"(unnamed; makes {', '.join(filter(None, node.outputs))})"


def outcome(workaround: Workaround) -> str:
    return {True: "works", False: "fails", None: "untested"}[workaround.works]


def detail(workaround: Workaround) -> str:
    """Its cost in run time, or why it is of no use."""
    if workaround.seconds is None:
        return workaround.reason
    slowdown = workaround.slowdown
    return f"{workaround.seconds * 1000:.3g} ms a run" + (
        f", {slowdown:.2g} times as long as without it" if slowdown else ""
    )
