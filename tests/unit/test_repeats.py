"""What is kept of many runs."""

import numpy as np
import pytest

from dmlbisect._judge.growth import growth_per_run
from dmlbisect._worker.repeats import Repeats, Sightings, rounds_of


def test_no_value_of_any_run_lies_outside_what_is_kept():
    runs, seen = np.random.default_rng(0).normal(size=(50, 7)), Sightings()
    runs[40, 3] = np.nan
    for run in [*runs, runs[0]]:
        seen.add({"y": run})
    kept = np.array([outputs["y"] for outputs, _ in seen])
    assert ([count for _, count in seen], len(kept)) == ([2, 1, 1, 1, 1, 1, 0, 0], 8)
    np.testing.assert_array_equal([kept.min(0), kept.max(0)], [runs.min(0), runs.max(0)])


@pytest.mark.parametrize(("sessions", "used"), [("each", 3), ("shared", 1)])
def test_each_thread_runs_each_feed_so_often(sessions, used):
    seen = set()

    def one_round(session):
        seen.add(session)
        yield from ({"y": np.array(n)} for n in range(2))

    repeats = Repeats(2, settings := {"threads": 3, "repeat": 5, "sessions": sessions})
    repeats.run(rounds_of(one_round, object(), object, settings), lambda: None)
    assert (repeats.runs, len(seen), [*repeats.variants]) == (30, used, [0, 1])


@pytest.mark.parametrize(
    ("used", "growth"),
    [
        (lambda runs: 10**8 + 50_000 * runs, 50_000),
        (lambda runs: 10**8 + 50_000 * min(runs, 500), None),  # a cache that fills
        (lambda runs: 10**8 + 100 * runs, None),
    ],
)
def test_only_memory_that_keeps_growing_is_reported(used, growth):
    assert growth_per_run([(runs, used(runs)) for runs in range(10, 1001, 10)]) == growth
