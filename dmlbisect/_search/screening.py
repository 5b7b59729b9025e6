"""Compares a program's recorded runs with the CPU, and picks those worth a full verdict."""

import math
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .._application.capture.notable import Notable, Note
from .._application.capture.runs import Run
from .._formats.difference import Zone
from .._judge.closeness import SAME
from .._judge.cpu import for_reference
from .._judge.quick import described, is_close
from .._model.inputs.arrays import Arrays
from .._model.model import Model
from .._trial.feeds import save_feed
from .._trial.runner import Runner
from .._util import Version

_MOST_SECONDS = 120
_MOST_BYTES, _MOST_RUNS = 1 << 28, 256  # in one job of the CPU
_FIRST_RUNS = 8  # in the first job, which shows how long a run takes
_LONGEST_JOB = 3600
_FURTHER = 2  # Rounding alone leaves one run so much further off than another.
_PER_KIND = 2  # of the runs that failed, and of those that are furthest off


@dataclass(frozen=True)
class Screened:
    """Each run is given by its place in the list that was screened."""

    gaps: dict[int, float]  # how far off the outputs are, as a share of the CPU's
    failed: list[int]  # those that failed in the program, and that the CPU takes
    unseen: list[int]  # the most notable of those whose outputs are not on record
    count: int  # how many were looked at

    def suspects(self, known: Sequence[int]) -> list[int]:
        """Return the runs that may show more than the `known` ones do."""
        usual = max((self.gaps.get(place, 0) for place in known), default=0)
        further = [place for place, gap in self.gaps.items() if gap > _FURTHER * usual]
        further.sort(key=self.gaps.__getitem__, reverse=True)
        return [*self.failed[:_PER_KIND], *further[:_PER_KIND], *self.unseen[:1]]


def screened(
    runner: Runner, model: Model, runtime: Version, runs: Sequence[Run], first: Sequence[int]
) -> Screened:
    """Run the CPU once on each, as far as time allows: the `first`, then the most notable."""
    notes, notable = dict[int, Note](), defaultdict[str, Notable](Notable)
    for place, run in enumerate(runs):
        notes[place] = notable[run.session].of(run)
    notes[len(runs) - 1] = max(notes[len(runs) - 1], Note.EXTREME)
    # Among runs that are alike, those with the most zero bits at the end are an even sample.
    order = sorted(notes, key=lambda n: (n in first, notes[n], n & -n, n), reverse=True)
    gaps, failed, unseen = dict[int, float](), list[int](), list[int]()
    count, started = 0, time.monotonic()
    while count < len(order) and (spent := time.monotonic() - started) < _MOST_SECONDS:
        affordable = math.ceil((_MOST_SECONDS - spent) * count / spent) if count else _FIRST_RUNS
        some = order[count : count + min(affordable, _MOST_RUNS)]
        for place, expected in _on_the_cpu(runner, model, runtime, {n: runs[n] for n in some}):
            count += 1
            if expected and runs[place].has_failed:
                failed.append(place)
            elif expected and (got := runs[place].outputs()):
                gaps[place] = _gap(model, got, expected)
            elif expected and notes[place] in (Note.EXTREME, Note.NOT_FINITE):
                unseen.append(place)
    return Screened(gaps, failed, unseen, count)


def _on_the_cpu(
    runner: Runner, model: Model, runtime: Version, runs: dict[int, Run]
) -> Iterator[tuple[int, Arrays]]:
    """Yield the CPU's outputs for as many runs as fit one job. A feed that it refuses has none."""
    variants, size = runner.space.variants(model), 0
    file = variants.file_of(for_reference(variants.original), "reference")
    with tempfile.TemporaryDirectory(dir=runner.space.scratch) as scratch:
        feeds = {}
        for place, run in runs.items():
            feeds[place] = save_feed(run.feed(), Path(scratch), str(place))
            if (size := size + run.size) > _MOST_BYTES:
                break
        tasks, kind = [(file, [*feeds.values()])], model.arithmetic
        with runner.run_reference(runtime, tasks, kind, None, _LONGEST_JOB, lenient=True) as result:
            outputs = next(iter(result.ending.report.outputs), [dict[str, str]()] * len(feeds))
            for place, names in zip(feeds, outputs, strict=True):
                yield place, {name: result.array(each) for name, each in names.items()}


def _gap(model: Model, got: Arrays, expected: Arrays) -> float:
    """Return that of the output which is furthest off. A cache may hold anything in unused rows."""
    gaps = [0.0]
    for name in got.keys() & expected.keys() - {*model.random_nodes, *model.caches}:
        if not is_close(got[name], expected[name], SAME):
            found = described(got[name], expected[name], Zone.BEYOND)
            share = found.relative_error
            share = found.misfits / max(got[name].size, 1) if share is None else share
            gaps.append(share if found.is_numeric else math.inf)
    return max(gaps)
