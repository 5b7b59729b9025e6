"""The search for the smallest size at which a model goes wrong.

A range holds too many sizes to try them all, and a fault may take only odd ones. So the search
bisects, and then tests the threshold that it found on sizes of both kinds on both sides.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from .._formats.verdict import Verdict
from .finding import Conclusion, Finding, Stretch
from .probe import Probe
from .sweep import fault_among

_IN_A_ROW = 8  # This many neighbours are tried, to find the pattern of a fault that skips sizes.
_MOST_SKIPS = 8


def search_sizes(
    probe: Probe[int],
    sizes: range,
    own: int | None,
    sought: Verdict | None,
    declared: Iterable[int] = (),
) -> Finding[int]:
    """Find the smallest bad size, starting from the inputs' `own` and the outputs' `declared`."""
    first = _inside(sizes, [*([] if own is None else [own]), sizes[-1], sizes[-1] - 1, sizes[0]])
    fault = None
    for size in [*first, *_spread(sizes)]:
        if fault := fault_among([probe.verdict(size)], sought):
            break
    if fault is None:
        known = probe.known()
        cleared = Verdict.GOOD in known.values() and known[first[0]] is Verdict.GOOD
        return Finding(Conclusion.NO_FAULT if cleared else Conclusion.INCONCLUSIVE)
    tried = -1
    while tried < (tried := len(probe.known())):
        _narrow(probe, sizes, fault)
        for size in _tests(probe, sizes, fault):
            probe.verdict(size)
        # A model that was exported at one size may work at that size alone.
        for size in () if _sides(probe, fault)[0] else _inside(sizes, declared)[:_IN_A_ROW]:
            probe.verdict(size)
    good, bad = _sides(probe, fault)
    below = max((size for size in good if size < bad[0]), default=None)
    above = [size for size in good if size > bad[0]]
    if doubt := probe.confirm([size for size in (bad[0], below, *above[:1]) if size is not None]):
        return doubt
    threshold = Conclusion.NEVER_WORKED if below is None else Conclusion.REGRESSION
    stretch = Stretch(fault, below, bad[0], bad[-1])
    return Finding(
        Conclusion.DIFFERS if above else threshold, fault, stretch=stretch, stretches=(stretch,)
    )


def pattern_of(good: Sequence[int], bad: Sequence[int]) -> str | None:
    """Put in words a rule that all sizes from the first bad one on follow, if there is one."""
    good = [size for size in good if size > bad[0]]
    for step in (2, 3, 4, 8, 16, 32, 64) if len(good) > 1 and len(bad) > 1 else ():
        multiples = "even sizes" if step == 2 else f"multiples of {step}"
        if not any(n % step for n in bad) and all(n % step for n in good):
            return f"only {multiples} fail"
        if all(n % step for n in bad) and not any(n % step for n in good):
            return (
                "only odd sizes fail" if step == 2 else f"only sizes that are not {multiples} fail"
            )
    return None


def _sides(probe: Probe[int], fault: Verdict) -> tuple[list[int], list[int]]:
    known = sorted(probe.known().items())
    return [n for n, v in known if v is Verdict.GOOD], [n for n, v in known if v is fault]


def _narrow(probe: Probe[int], sizes: range, fault: Verdict) -> None:
    """Bisect below the smallest bad size."""
    probe.verdict(sizes[0])
    while (sides := _sides(probe, fault))[1]:
        high, known = sides[1][0], probe.known()
        low = max((size for size in sides[0] if size < high), default=sizes[0] - 1)
        skipped = [size for size in known if low < size < high]
        edges = [low, *sorted(skipped), high]
        start, end = max(pairwise(edges), key=lambda gap: gap[1] - gap[0])
        if end - start < 2 or len(skipped) >= _MOST_SKIPS:
            return
        probe.verdict((start + end) // 2)


def _tests(probe: Probe[int], sizes: range, fault: Verdict) -> list[int]:
    """Return the sizes that would show the fault not to start at one threshold."""
    good, bad = _sides(probe, fault)
    at, low, high = bad[0], sizes[0], sizes[-1]
    middle = (low + at) // 2
    near = [at - 2, at + 1, at + 2, low + 1, middle, middle + 1, high - 1, high]
    if any(size > at for size in good):
        near += [*range(low, low + _IN_A_ROW), *range(at, at + _IN_A_ROW)]
        near += [size for size in _spread(sizes) if size < at]
    return _inside(sizes, near)


def _spread(sizes: range) -> list[int]:
    """Return sizes at and just above the powers of two, where kernels change."""
    powers = [2**n for n in range(sizes[-1].bit_length())]
    return _inside(sizes, [power + more for power in reversed(powers) for more in (0, 1)])


def _inside(sizes: range, wanted: Iterable[int]) -> list[int]:
    return [size for size in dict.fromkeys(wanted) if size in sizes]
