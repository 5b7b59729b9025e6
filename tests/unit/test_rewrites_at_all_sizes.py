"""Each rewrite of the catalogue is made at one size, and is equal at all others.

A new entry of the catalogue is covered as it comes. Its sample's dimensions are freed, and it is
also put behind a stride and inside a branch.
"""

from itertools import islice

import numpy as np
import pytest
from onnx import helper

from dmlbisect._faults.catalogue import FAULTS, fault_named
from dmlbisect._faults.rule import Rewrite, Rule, rewritten
from dmlbisect._model.inputs.vary import Extreme

from ..support import models, two_sizes, variations
from ..support.apart import outputs_or_errors
from ..support.cpu import assert_same_on_cpu, observations_of

# The sample of grid-sample-large is too slow for this. test_large_tensors.py covers its rewrite.
CURED = [fault for fault in FAULTS if fault.rewrite and fault.id != "grid-sample-large"]


@pytest.mark.parametrize("fault", CURED, ids=lambda fault: fault.id)
def test_a_rewrite_is_equal_for_every_input_that_meets_its_conditions(fault):
    compared = 0
    for number, (words, model, feed) in enumerate(variations.settings(*fault.sample.build())):
        for rule in (fault.rule, variations.everywhere(fault)):
            changed, done = rewritten(model, [rule], observations_of(model, feed), passes=1)
            if done:
                excused = {condition.extreme for condition in fault.rewrite.conditions}
                random = np.random.default_rng(number)
                count, differences = variations.compared(model, changed, feed, random, excused)
                assert differences == [], words
                compared += count
                break
    assert compared >= 10


@pytest.mark.parametrize("fault", CURED[::4], ids=lambda fault: fault.id)
def test_each_general_rewrite_is_equal_or_refused_on_a_sample(fault):
    *_, (_, model, feed) = islice(variations.settings(*fault.sample.build()), 2)
    tried = 0
    for node, rewrite, changed in variations.remedies(model, feed):
        if not isinstance(outputs_or_errors(changed, [feed])[0], str):  # The CPU lacks some types.
            excused = {Extreme.EMPTY, *(condition.extreme for condition in rewrite.conditions)}
            random, tried = np.random.default_rng(0), tried + 1
            differences = variations.compared(model, changed, feed, random, excused, 20)[1]
            assert differences == [], (node.op_type, rewrite.words)
    assert tried


@pytest.mark.parametrize("name", two_sizes.TWO_SIZES)
def test_a_rewrite_for_one_input_holds_for_another(name):
    fault, model, first, second = two_sizes.build(name)
    changed, done = rewritten(model, [fault_named(fault).rule], observations_of(model, first))
    assert [change.rule.fault for change in done] == [fault]
    assert_same_on_cpu(model, changed, first)
    assert_same_on_cpu(model, changed, second)


@pytest.mark.parametrize(
    ("nodes", "proved"),
    [
        ("t = Tanh(x)", (None, 4, None)),
        ("t = com.microsoft.Gelu(x)", (None, None, None)),
        ("t = Squeeze(x)", None),
    ],
)
def test_a_rewrite_gets_no_size_that_was_only_seen_or_declared(nodes, proved):
    model, feed = models.build(f"(float[N, 4, M] x) => (float[] y) {{ {nodes}  y = Neg(t) }}")
    model.graph.value_info.append(helper.make_tensor_value_info("t", 1, [3, 4, 3]))
    seen = {}

    def matches(node, scope):
        seen["matcher"] = scope.sizes("t")
        return node.op_type == "Neg"

    def build(node, scope, new):
        seen["rewrite"] = scope.sizes("t")
        new.add(node)

    rewritten(model, [Rule("", "", matches, Rewrite("", build))], observations_of(model, feed), 1)
    assert (seen["matcher"], seen.get("rewrite")) == ((3, 4, 3), proved)
