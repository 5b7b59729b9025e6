"""Runs the models of a seed in two processes. Their outcomes are kept, so a hunt can go on."""

import itertools
import json
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from dmlbisect._env.places import Places
from dmlbisect._env.workspace import open_workspace
from dmlbisect._util.progress import Progress

from .. import CACHE
from .generate import LARGE, generate, numbers_of
from .sieve import INVALID, Outcome, Sieve

SHARDS, _BATCH = 2, 20


@contextmanager
def open_sieve() -> Iterator[Sieve]:
    with open_workspace(Places(cache=CACHE), Progress()) as space:
        yield Sieve(space)


def outcomes(seed: str, count: int) -> dict[str, Outcome]:
    """Return the outcomes of the seed's first `count` models that run on the CPU, by name."""
    with ProcessPoolExecutor(SHARDS) as pool:
        jobs = [pool.submit(_shard, seed, n, count // SHARDS) for n in range(SHARDS)]
        done = (job.result() for job in as_completed(jobs))
        return dict(sorted(pair for found in done for pair in found.items()))


def _shard(seed: str, shard: int, count: int) -> dict[str, Outcome]:
    file = CACHE / "hunt" / f"{seed}-{shard}.jsonl"
    known, found = _read(file), dict[str, Outcome]()
    names = (f"{seed}/{number}" for number in numbers_of(seed)[shard::SHARDS])
    size = 1 if seed.startswith(LARGE) else _BATCH
    with open_sieve() as sieve, file.open("a", encoding="utf-8", buffering=1) as log:
        while len(found) < count and (some := [*itertools.islice(names, size)]):
            drawn = {name: generate(name) for name in some}
            batch = {name: hunted.sample for name, hunted in drawn.items() if hunted}
            new = {name: sample for name, sample in batch.items() if name not in known}
            tried = sieve.outcomes([*new.values()])
            for name, outcome in zip(new, tried, strict=True):
                known[name] = outcome
                log.write(json.dumps([name, asdict(outcome)]) + "\n")
            valid = [name for name in batch if known[name].verdict != INVALID]
            found |= {name: known[name] for name in valid[: count - len(found)]}
            print(f"\rProcess {shard}: {len(found)} of {count} models.", end="", file=sys.stderr)
    return found


def _read(file: Path) -> dict[str, Outcome]:
    file.parent.mkdir(parents=True, exist_ok=True)
    lines = file.read_text("utf-8").splitlines() if file.exists() else []
    return {name: Outcome(**fields) for name, fields in map(json.loads, lines)}
