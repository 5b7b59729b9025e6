"""The search, against what brute force reads off the whole map."""

import math
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from dmlbisect._formats.verdict import Verdict
from dmlbisect._search.bisect import step
from dmlbisect._search.finding import Conclusion
from dmlbisect._search.probe import Probe
from dmlbisect._search.question import Question
from dmlbisect._search.sizes import search_sizes
from dmlbisect._search.stretches import suspects
from dmlbisect._util.version import Version

LETTERS = {"G": Verdict.GOOD, "W": Verdict.WRONG, "?": Verdict.UNTESTABLE, "C": Verdict.CRASH}


def release(index):
    return None if index is None or index < 0 else Version((2, index, 0))


def solve(picture, first_trials=(), **asked):
    """The finding, and the trials. `first_trials` overrides the first trial of some releases."""
    releases = tuple(map(release, range(len(picture))))
    everything = asked.pop("everything", False)
    ends = {name: release(index) for name, index in asked.items()}
    question, trials = Question(releases, everything=everything, **ends), {}
    while isinstance(answer := step(question, trials), Version):
        index = releases.index(answer)
        odd = answer not in trials and dict(first_trials).get(index)
        trials.setdefault(answer, []).append(odd or LETTERS[picture[index]])
        assert len(trials[answer]) <= 5
    return answer, trials


def brute_force(picture, top):
    """Last good, first bad and fix of the stretch around `top`."""
    before = picture.rfind("G", 0, top)
    return tuple(map(release, (before, picture.index("W", before + 1), picture.find("G", top))))


def boundary(finding):
    return finding.stretch.last_good, finding.stretch.first_bad, finding.stretch.fixed_in


@settings(max_examples=400)
@given(st.text("GGWW?C", min_size=1, max_size=14), st.booleans())
def test_without_ends_the_newest_release_shows_the_fault_or_else_the_newest_wrong_one(
    picture, everything
):
    finding, trials = solve(picture, everything=everything)
    if picture.rstrip("?").endswith("C"):
        assert finding.fault is Verdict.CRASH
    elif "W" in picture:
        last_good, _, fix = expected = brute_force(picture, picture.rindex("W"))
        assert boundary(finding) == expected
        name = "regression" if last_good else "fixed" if fix else "never-worked"
        assert finding.conclusion.value == name
        assert max(finding.good, default=None) == release(picture.rfind("G"))
        assert all(len(trials[side]) >= 2 for side in expected if side)
    else:
        assert finding.conclusion.value == ("no-fault" if "G" in picture else "inconclusive")
    if everything or finding.conclusion is Conclusion.NO_FAULT:
        assert len(trials) == len(picture)


@settings(max_examples=300)
@given(st.text("GW?C", max_size=7), st.text("GW?C", max_size=7))
def test_the_headline_holds_the_users_bad_release(older, newer):
    picture = f"{older}W{newer}"
    finding, trials = solve(picture, own=len(older))
    assert next(iter(trials)) == release(len(older))
    assert boundary(finding) == brute_force(picture, len(older))


@settings(max_examples=300)
@given(st.text("GW?C", max_size=14))
def test_bisection_ends_on_a_true_boundary_with_only_skips_inside(middle):
    picture = f"G{middle}W"
    finding, _ = solve(picture, good=0, bad=len(picture) - 1)
    judged = [index for index, letter in enumerate(picture) if letter in "GW"]
    true = [(a, b) for a, b in pairwise(judged) if picture[a] + picture[b] == "GW"]
    low, high = (version.numbers[1] for version in boundary(finding)[:2])
    assert (low, high) in true
    offered = map(release, range(len(picture)))
    assert suspects(finding.stretch, offered) == list(map(release, range(low + 1, high + 1)))


@given(st.integers(1, 40), st.integers(1, 40))
def test_bisection_takes_logarithmically_few_trials(good, bad):
    _, trials = solve("G" * good + "W" * bad, good=0, bad=good + bad - 1)
    assert sum(map(len, trials.values())) <= math.ceil(math.log2(good + bad)) + 4


@given(st.text("GW?", min_size=1, max_size=10), st.data())
def test_one_crash_or_hang_never_changes_the_answer(picture, data):
    where = data.draw(st.integers(0, len(picture) - 1))
    mishap = data.draw(st.sampled_from([Verdict.CRASH, Verdict.HANG]))
    assert solve(picture, {where: mishap})[0] == solve(picture)[0]


def test_a_boundary_that_disagrees_with_itself_is_flaky():
    finding, _ = solve("GGGW", {2: Verdict.WRONG})
    assert (finding.conclusion, finding.flaky) == (Conclusion.FLAKY, (release(2),))


def sized(is_bad, sizes, untestable=()):
    trials = {}

    def attempt(size, upcoming):
        assert size in sizes
        verdict = Verdict.WRONG if is_bad(size) else Verdict.GOOD
        trials.setdefault(size, []).append(Verdict.UNTESTABLE if size in untestable else verdict)

    return search_sizes(Probe(lambda: trials, attempt), sizes, None, None), trials


@given(st.integers(1, 50), st.integers(1, 5000), st.data())
def test_any_threshold_is_found_exactly(low, count, data):
    sizes = range(low, low + count + 1)
    first = data.draw(st.sampled_from(sizes[1:]))
    found, trials = sized(lambda size: size >= first, sizes)
    assert found.conclusion is Conclusion.REGRESSION
    assert (found.stretch.last_good, found.stretch.first_bad) == (first - 1, first)
    assert len(trials) <= count.bit_length() + 10


@given(st.integers(1, 200), st.integers(0, 1))
def test_every_other_size_is_no_threshold(start, parity):
    found, _ = sized(lambda size: size >= start and size % 2 == parity, range(1, 301))
    assert found.conclusion is Conclusion.DIFFERS
    assert found.stretch.first_bad == start + (start % 2 != parity)


def test_sizes_that_cannot_be_tested_leave_a_gap():
    found, _ = sized(lambda size: size >= 50, range(1, 101), untestable=range(48, 52))
    assert (found.stretch.last_good, found.stretch.first_bad) == (47, 52)
