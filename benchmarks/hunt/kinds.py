"""Shrinks failures, and groups them by the choices that they can't do without."""

from collections.abc import Iterator, Mapping

from dmlbisect._model.suspects import known_cpu_faults

from .generate import Hunted, generate, regenerate
from .log import open_sieve
from .score import explains, foreseen
from .sieve import Outcome, Sieve

_OF_EACH = 3  # This many failures are shrunk of those with one recipe, one verdict and one place.


def print_kinds(outcomes: Mapping[str, Outcome]) -> None:
    """Print the smallest model of each kind, with its verdict in a fresh process."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for name, outcome in outcomes.items():
        if outcome.is_failure and _is_new(hunted := regenerate(name), outcome.verdict):
            alike.setdefault((hunted.recipe, outcome.verdict, outcome.place), []).append(name)
    kinds: dict[tuple[str, ...], dict[str, Hunted]] = {}
    with open_sieve() as sieve:
        for (recipe, verdict, _), names in alike.items():
            for name in names if recipe == "chain" else names[:_OF_EACH]:
                small = _shrunk(sieve, name, verdict)
                kinds.setdefault((verdict, *small.operators), {})[name] = small
        for (_, *operators), members in sorted(kinds.items()):
            small = min(members.values(), key=lambda each: len(each.choices))
            final = sieve.judged(*small.sample, sieve.newest, fresh=True)
            side = ", and onnx.reference sides with the CPU" * final.seconded
            print(f"\n{', '.join(operators)}: {', '.join(members)}")
            print(f"In a fresh process it is {final.verdict}{side}: {final.why}")
            print(f"It needs the choices {small.choices}.\n{small}", flush=True)


def _is_new(hunted: Hunted, verdict: str) -> bool:
    return not (explains(foreseen(hunted), verdict) or known_cpu_faults(hunted.model))


def _shrunk(sieve: Sieve, name: str, verdict: str) -> Hunted:
    """Undo each choice without which the model still fails alike, and still in an unknown way."""
    best, plain = regenerate(name), set[str]()
    pending = list(_halves(sorted(best.choices, key=_order)))
    while pending:
        keys = [key for key in pending.pop(0) if key in best.choices]
        tried = generate(name, plain | {*keys}) if keys else None
        if (
            tried
            and _is_new(tried, verdict)
            and sieve.outcomes([tried.sample])[0].verdict == verdict
        ):
            best, plain = tried, plain | {*keys}
        elif keys[1:]:
            pending[:0] = _halves(keys)
    return best


def _order(key: str) -> tuple[bool, str]:
    """The choices of whole operators go first."""
    return not key.endswith(": op"), key


def _halves(keys: list[str]) -> Iterator[list[str]]:
    yield from (keys[: len(keys) // 2], keys[len(keys) // 2 :])
