"""Reads stretches and suspects off a map of verdicts."""

from collections.abc import Iterable, Mapping

from .._formats.verdict import Verdict
from .._util import Version
from .finding import Stretch


def stretch_around(release: Version, verdicts: Mapping[Version, Verdict]) -> Stretch[Version]:
    """Return the stretch that holds the failed `release`. Other kinds of failure don't end it."""
    fault = verdicts[release]
    good = [r for r, verdict in verdicts.items() if verdict is Verdict.GOOD]
    before = max((r for r in good if r < release), default=None)
    after = min((r for r in good if r > release), default=None)
    bad = [r for r, v in verdicts.items() if v is fault and (before or r) <= r <= (after or r)]
    return Stretch(fault, before, min(bad), max(bad), after)


def suspects(stretch: Stretch[Version], existing: Iterable[Version]) -> list[Version]:
    """Return every release that may have brought the fault, tried or not."""
    if stretch.last_good is None:
        return []
    return between(stretch.last_good, stretch.first_bad, existing)


def between(after: Version, through: Version, existing: Iterable[Version]) -> list[Version]:
    return sorted(r for r in existing if after < r <= through)
