"""Each rewrite of the catalogue is made at one size, and is equal at all others.

A new entry of the catalogue is covered as it comes. Its sample's dimensions are freed, and it is
also put behind a stride and inside a branch.
"""

import numpy as np
import pytest

from dmlbisect._faults.catalogue import FAULTS
from dmlbisect._faults.rule import rewritten

from ..support import variations
from ..support.cpu import observations_of

CURED = [fault for fault in FAULTS if fault.rewrite]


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
