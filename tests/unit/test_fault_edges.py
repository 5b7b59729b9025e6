"""Each model lies just inside or just outside a fault. tests/real holds DirectML to the table."""

import pytest

from dmlbisect._faults.catalogue import faults_of
from dmlbisect._faults.fault import NEWEST, Sample
from dmlbisect._faults.foresee import faults_in
from dmlbisect._faults.rule import matches_in, rewritten
from dmlbisect._util.version import Version

from ..support.cpu import assert_same_on_cpu
from ..support.edges import CONSTANTS, EDGES

FAULTS = faults_of(*map(Version.parse, NEWEST))


def test_fp32_constants_are_folded_and_give_no_finding():
    model, _ = Sample(CONSTANTS.format("float", 1)).build()
    assert faults_in(model, FAULTS) == []


@pytest.mark.parametrize("name", EDGES)
def test_a_fault_is_found_and_rewritten_only_on_its_side_of_the_edge(name):
    fault, sample = EDGES[name]
    model, feed = sample.build()
    assert [each.fault for each in faults_in(model, FAULTS)] == [fault] * bool(fault)
    changed, done = rewritten(model, rules := [each.rule for each in FAULTS])
    assert [change.rule.fault for change in done] == [fault] * bool(fault)
    assert matches_in(changed, rules) == []
    assert_same_on_cpu(model, changed, feed)
