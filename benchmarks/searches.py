"""Times searches against the same job by hand, and against one run for each model."""

import math
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low
from typing import Any

from dmlbisect._env.cache.cache import Cache
from dmlbisect._env.host.choice import host_folder
from dmlbisect._env.places import Places
from dmlbisect._env.releases import find_releases
from dmlbisect._env.sources.wheels import OTHER_WHEELS
from dmlbisect._env.workspace import open_workspace
from dmlbisect._util import files
from dmlbisect._util.progress import Progress
from tests.support import models
from tests.support.feed import serve

from . import CACHE
from .by_hand import ByHand
from .checker import RUNTIME
from .measured import Measurement, measured
from .packages import padded
from .rows import Row

_RATE = 100e6 / 8
_REPEATS = 3
_ENDS = ("--good", "1.9.0", "--bad", "1.15.4")
_ANSWER = ("conclusion", "fault", "last_good", "first_bad", "fixed_in")
_SMALL_MODELS = (
    *("glu", "scaled_glu", "buried", "lstm_transpose", "trailing_identity"),
    *("healthy", "long_sum", "half", "tanh", "batch_norm"),
)


@dataclass(frozen=True)
class _Bench:
    folder: Path
    feed: Any
    releases: Sequence[str]

    def run(self, *words: object, fresh: bool = True) -> Measurement:
        if fresh:
            files.remove(self.folder / "run")
        flags = "--source", self.feed.url, "--ort", RUNTIME, "--out", "run"
        return measured(self.folder, self.folder / "cache", "run", *words, *flags)


@contextmanager
def _bench(folder: Path) -> Iterator[_Bench]:
    """Serve the ten DLLs of the supported wheels, in packages as large as NuGet's."""
    with open_workspace(Places(sources=("pypi",), cache=CACHE), Progress()) as space:
        space.prepare_host()
        catalog = find_releases(space, None).catalog
        ten = [release for release in catalog.versions if str(release) not in OTHER_WHEELS]
        packages = {str(release): padded(catalog.fetch(release).path) for release in ten}
    os.environ.setdefault("DMLBISECT_WINE", str(host_folder(Cache.at(CACHE).home)))
    with serve(packages, ranges=True, rate=_RATE) as feed:
        yield _Bench(folder, feed, list(packages))


def by_hand(folder: Path) -> Iterator[Row]:
    case, home = models.write(folder, "glu"), Cache.at(folder / "cache").home
    with _bench(folder) as bench:
        feed, empty, full, again = bench.feed, [], [], []
        bench.run(*case.words, *_ENDS)  # makes the sandbox, and fills the host's cache of shaders
        for _ in range(_REPEATS):
            for name in ("dlls", "index", "swaps"):
                files.remove(home / name)
            feed.sent = 0
            empty.append(bench.run(*case.words, *_ENDS))
            sent = feed.sent
            full.append(bench.run(*case.words, *_ENDS))
            again.append(bench.run(*case.words, *_ENDS, fresh=False))
        assert {each.result["first_bad"] for each in (*empty, *full, *again)} == {"1.13.1"}
        (there := folder / "by hand").mkdir()
        urls = {v: feed.url.replace("/v3/index.json", feed.package_path(v)) for v in bench.releases}
        baseline = ByHand(there, folder / "cache", str(RUNTIME), urls)
        started, feed.sent = time.monotonic(), 0
        assert baseline.bisect(*case) == "1.13.1"
        seconds = time.monotonic() - started
    cold, warm, repeat = map(_middle, ("Empty cache", "Full cache", "Again"), (empty, full, again))
    trials, most = len(full[0].result["trials"]), math.ceil(math.log2(len(urls))) + 4
    yield Row("Bytes downloaded", sent / 1e6, feed.sent / 1e6, "MB", "by hand", 0.1)
    yield Row("Empty DLL cache", cold, seconds, "s", f"by hand, in {baseline.steps} steps", 0.25)
    yield Row("Full cache", warm, seconds, "s", "by hand", None)
    yield Row("A finished run again", repeat, seconds, "s", "by hand")
    yield Row("Both ends given", trials, most, "trials", f"for {len(urls)} releases", 1)


def several(folder: Path) -> Iterator[Row]:
    (together := folder / "models").mkdir()
    cases = [
        models.save(together, f"{name}_{seed}", *models.build(models.TEXTS[name], seed))
        for name in _SMALL_MODELS
        for seed in (0, 1)
    ]
    with _bench(folder) as bench:
        bench.run(*cases[-1].words, "--all")  # makes the sandbox, and fetches every DLL
        one, each = bench.run(together), {case.model.stem: bench.run(*case.words) for case in cases}
    for found in one.result["models"]:
        ours, alone = ([r[key] for key in _ANSWER] for r in (found, each[found["name"]].result))
        print(found["name"], *ours, file=sys.stderr)
        assert ours == alone, alone
    assert len(one.result["models"]) == len(cases)
    alone_seconds = sum(run.seconds for run in each.values())
    yield Row(
        f"{len(cases)} models in one run", one.seconds, alone_seconds, "s", "one by one", 1 / 3
    )


def _middle(what: str, runs: Sequence[Measurement]) -> float:
    """Return the median time, and print where that run's time went."""
    seconds = median_low(run.seconds for run in runs)
    profile = next(run.profile for run in runs if run.seconds == seconds)
    spread = f"{min(r.seconds for r in runs):.2f} to {max(r.seconds for r in runs):.2f} s"
    print(f"{what} ({spread}): {profile}", file=sys.stderr)
    return seconds
