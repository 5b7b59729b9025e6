"""Many cases under one setup, in a worker that is reused."""

import pytest

from dmlbisect._env.places import Places
from dmlbisect._formats.verdict import Verdict
from dmlbisect._judge.verdict import verdict_on
from dmlbisect._search.members import members_of
from dmlbisect._search.options import RunOptions
from dmlbisect._search.start import open_testbeds
from dmlbisect._util.progress import Progress


@pytest.fixture
def trials(machine, case, monkeypatch):
    """Runs trials that end as `letters` say. Returns their verdicts, and the workers started."""

    def trials(letters, count):
        options = RunOptions.parse(case.model, (str(case.inputs),), Places(), searches=False)
        members = members_of([case.model], options, Progress())
        with open_testbeds(members, Progress()) as ((_, bed),):
            setup, left, started, spawn = bed.held(), iter(letters), [], machine.spawn
            monkeypatch.setattr(machine, "spawn", lambda *w: started.append(w) or spawn(*w))
            machine.rule = lambda job: next(left)
            outcomes = [
                verdict_on(bed.runner, bed.case, setup, reuse=setup, log="none")
                for _ in range(count)
            ]
            assert next(left, None) is None
            return [outcome.judgement.verdict for outcome in outcomes], len(started)

    return trials


def test_one_worker_takes_case_after_case(trials):
    assert trials("GWG", 3) == ([Verdict.GOOD, Verdict.WRONG, Verdict.GOOD], 1)


@pytest.mark.parametrize("letter", "EC")
def test_a_failure_in_a_used_worker_counts_only_if_a_new_one_repeats_it(trials, letter):
    assert trials(f"G{letter}G", 2) == ([Verdict.GOOD, Verdict.GOOD], 2)


def test_a_worker_is_replaced_after_an_error(trials):
    assert trials("EGEEG", 4) == ([Verdict.ERROR, Verdict.GOOD, Verdict.ERROR, Verdict.GOOD], 4)
