"""Tells by their names which outputs are fed back as inputs. repro.py gets a copy of this."""

from __future__ import annotations

import re
from typing import Any

_BEFORE = {"past", "prev", "previous", "old", "init", "initial", "in", "input", "i"}
_AFTER = {"present", "next", "new", "final", "out", "output", "o", "n"}
_STATE = re.compile(r"(\d+ )*(state|states|cache|cached|caches|mem|memory|mems|h|c|r \d+)\b.*")


def state_pairs(inputs: list[str], outputs: list[str], named: dict[str, str]) -> dict[str, str]:
    """Return the input that each output of state becomes. The `named` pairs are added."""
    pasts = {_core(name, _BEFORE): name for name in inputs if name not in named.values()}
    pairs = {}
    for output in outputs:
        core = _core(output, _AFTER)
        fed = pasts.get(core) or pasts.get(f"{core} 0")  # as h0 and hn
        is_marked = fed and core != _core(output, set())
        if fed and is_marked and (is_cache(fed) or _STATE.fullmatch(core)):
            pairs[output] = fed
    return {**pairs, **{o: i for o, i in named.items() if o in outputs and i in inputs}}


def is_cache(name: str) -> bool:
    return "past" in name.lower()


def _core(name: str, marks: set[str]) -> str:
    """Return the words of a name, less those that tell an input from its output."""
    name = re.sub(r"^([hc])n$", r"\1_n", re.sub(r"(past|present)_key_values(?=\W)", r"\1", name))
    words = (word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", name))
    return " ".join(word for word in words if word not in marks)


def shared_pairs(session: Any, settings: dict[str, Any]) -> dict[str, str]:
    """Return the outputs that are to be bound to the buffer of an input, with those inputs."""
    if settings.get("buffers") != "shared":
        return {}
    sides = session.get_inputs(), session.get_outputs()
    inputs, outputs = ([each.name for each in side] for side in sides)
    return state_pairs(inputs, outputs, settings.get("carry", {}))


def next_state(outputs: dict[str, Any], pairs: dict[str, str]) -> dict[str, Any]:
    """Return the inputs that a run renews. A merged decoder's empty output renews none."""
    return {
        fed: outputs[name] for name, fed in pairs.items() if name in outputs and outputs[name].size
    }
