"""A cure is never worse than the original on DirectML, at any size and later in a session."""

from functools import partial
from itertools import islice

import numpy as np
import onnx
import pytest

from benchmarks.hunt.score import FAULTS
from benchmarks.hunt.sieve import Sieve
from dmlbisect._faults.fault import Sample
from dmlbisect._faults.rule import rewritten
from dmlbisect._judge.cpu import for_reference
from dmlbisect._model.model import Arithmetic
from dmlbisect._trial.feeds import save_feed

from ..support import models, two_sizes, variations
from ..support.cpu import assert_close, assert_same_on_cpu, observations_of
from .conftest import in_full

RULES = [fault.rule for fault in FAULTS]
_DRAWS, _FEEDS = 40, 8


@pytest.fixture(scope="module")
def sieve(space):
    return Sieve(space)


def in_one_session(sieve, source, model, feeds, folder):
    """Return the outputs for each feed. One that raises or crashes has none."""
    (file := folder / "model.onnx").write_bytes(model.SerializeToString())
    tasks = [(file, [save_feed(feed, folder, str(n)) for n, feed in enumerate(feeds)])]
    with sieve.runner.run_reference(
        source, tasks, Arithmetic(0, True), None, 60, lenient=True
    ) as result:
        if result.ending.report.outputs:
            return result.arrays()
    sieve.runner.retire(source)
    return [{} for _ in feeds]


def right_on_directml(sieve, model, feeds, expected, folder):
    def is_right(given, wanted):
        try:
            for name, array in wanted.items():
                assert_close(given[name], array, 1e-3)
        except (AssertionError, KeyError):
            return False
        return True

    return [*map(is_right, in_one_session(sieve, sieve.newest, model, feeds, folder), expected)]


def worse_where(sieve, model, feeds, folder):
    """Return the shapes of the feeds on which only the cure for the first is not right."""
    cured, done = rewritten(model, RULES, observations_of(model, feeds[0]))
    cpu = partial(in_one_session, sieve, sieve.newest.runtime, for_reference(model), folder=folder)
    if not any(wanted := cpu(feeds)):  # One feed crashed the CPU, as some do in a MaxUnpool.
        wanted = (cpu([feed])[0] for feed in feeds)
    usable = (pair for pair in zip(feeds, wanted, strict=True) if pair[1])
    feeds, expected = zip(*islice(usable, _FEEDS), strict=True)
    if not done or all(after := right_on_directml(sieve, cured, feeds, expected, folder)):
        return []
    sieve.runner.retire(sieve.newest)
    before = right_on_directml(sieve, model, feeds, expected, folder)
    sieve.runner.retire(sieve.newest)
    pairs = zip(feeds, before, after, strict=True)
    return [[array.shape for array in feed.values()] for feed, old, new in pairs if old and not new]


def test_a_pad_that_crops_a_whole_axis_is_right_on_a_second_feed(sieve, tmp_path):
    text = """(float[N, 3] x) => (float[M, 3] y) <int64[4] pads = {-2, 0, 3, 0}> {
        t = Tanh(x)  y = Pad(t, pads) }"""
    model, feed = Sample(text).build()
    feeds = [feed, {"x": feed["x"][:2]}, {"x": feed["x"][:3]}]
    cured = rewritten(model, RULES)[0]
    expected = in_one_session(sieve, sieve.newest.runtime, model, feeds, tmp_path)
    assert right_on_directml(sieve, cured, feeds, expected, tmp_path) == [True] * 3


@pytest.mark.full
@pytest.mark.parametrize("fault", [f for f in FAULTS if f.rewrite], ids=lambda fault: fault.id)
def test_a_cured_sample_is_no_worse_at_other_sizes(sieve, tmp_path, fault):
    settings, random = variations.settings(*fault.sample.build()), np.random.default_rng(0)
    _, (_, model, feed) = next(settings), next(settings)
    feeds = [feed, *(variations.drawn(model, feed, random) for _ in range(_DRAWS))]
    assert worse_where(sieve, model, feeds, tmp_path) == []


@pytest.mark.parametrize("name", ["pool", *in_full(*[*two_sizes.TWO_SIZES][1:])])
def test_a_written_model_is_equal_with_other_inputs(tool, tmp_path, name):
    _, model, first, second = two_sizes.build(name)
    result = tool("fix", *models.save(tmp_path, name, model, first).words)
    assert (result["verdict"], bool(result["second_size"])) == ("good", True)
    assert_same_on_cpu(model, onnx.load(result["model"]), second)
