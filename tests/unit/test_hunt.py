"""The hunt's generators, and the catalogue on the models that they make."""

from collections import Counter
from contextlib import suppress

import numpy as np
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from benchmarks.hunt.generate import generate
from benchmarks.hunt.recipes.book import OPERATORS
from benchmarks.hunt.score import FAULTS
from dmlbisect._faults.kernels import TABLE
from dmlbisect._faults.rule import rewritten
from dmlbisect._model.suspects import known_cpu_faults

from ..support.cpu import assert_same_on_cpu, on_cpu

REFUSALS = (errors.Fail, errors.InvalidArgument, errors.NotImplemented, errors.RuntimeException)


def test_a_name_stands_for_one_model():
    first, again = (generate("0/3") for _ in range(2))
    assert (first.model, first.choices) == (again.model, again.choices)
    assert first.model != generate("1/3").model


def test_undoing_a_choice_leaves_the_others():
    hunted = next(h for n in range(99) if (h := generate(name := f"0/{n}")) and "type" in h.choices)
    others = {key: value for key, value in hunted.choices.items() if key != "type"}
    assert generate(name, {"type"}).choices == others


def test_each_kernel_has_a_recipe():
    kernels = {line.split()[0] for line in TABLE.read_text().splitlines()}
    # The recipes for other operators add these, or else onnxruntime does.
    assert kernels - {*OPERATORS} == {"SequenceConstruct"}


def has_nan(output):
    return isinstance(output, np.ndarray) and output.dtype.kind == "f" and np.isnan(output).any()


@pytest.mark.parametrize("seed", ["5", "6"])
def test_the_rewrites_keep_what_random_models_compute(seed):
    met = Counter()
    for hunted in filter(None, (generate(f"{seed}/{number}") for number in range(1200))):
        changed, done = rewritten(hunted.model, [fault.rule for fault in FAULTS])
        if not done or not all(np.isfinite(a).all() and a.size for a in hunted.feed.values()):
            continue
        outputs = []
        with suppress(*REFUSALS):
            outputs = on_cpu(*hunted.sample, optimised=False)
        is_excused = any(change.conditions for change in done) and any(map(has_nan, outputs))
        if outputs and not (is_excused or known_cpu_faults(hunted.model)):
            assert_same_on_cpu(hunted.model, changed, hunted.feed)
            met.update(change.rule.fault for change in done)
    assert len(met) >= 15


@pytest.mark.parametrize(("size", "least"), [(0, 2**16), (1, 2**24)])
def test_a_large_seed_goes_through_the_operators_and_the_sizes(size, least):
    hunted = generate(f"large1/{size * len(OPERATORS) + sorted(OPERATORS).index('Relu')}")
    (x,) = hunted.feed.values()
    assert (hunted.operators, (x.size if size else max(x.shape)) > least) == (["Relu"], True)
    assert on_cpu(*hunted.sample)[0].shape == x.shape
