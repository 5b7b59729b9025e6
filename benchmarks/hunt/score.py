"""Measures `scan` and the catalogue's rewrites on the models of one seed."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor

from dmlbisect._cure.draft import ModelToCure
from dmlbisect._cure.known import observations_for, only_equal_ones, with_known_rewrites
from dmlbisect._faults.catalogue import faults_of
from dmlbisect._faults.fault import NEWEST
from dmlbisect._faults.foresee import faults_in
from dmlbisect._formats.scan import KnownMatch
from dmlbisect._formats.verdict import Verdict
from dmlbisect._util.errors import DmlBisectError
from dmlbisect._util.version import Version

from .generate import Hunted, regenerate
from .log import SHARDS, open_sieve
from .sieve import Outcome, Sample, Sieve

FAULTS = faults_of(*map(Version.parse, NEWEST))


def foreseen(hunted: Hunted) -> list[KnownMatch]:
    return faults_in(hunted.model, FAULTS)


def explains(matches: Sequence[KnownMatch], verdict: str) -> bool:
    """A doubtful finding with another effect is taken for chance."""
    return any(match.certain or match.effect == verdict for match in matches)


def why_not_cured(sieve: Sieve, sample: Sample) -> str:
    """Take the first step of `fix`: rewrite the known faults, and prove the result twice."""
    setup, notes = sieve.newest, list[str]()
    with sieve.case(*sample, setup) as case:
        subject = ModelToCure(sieve.space, sieve.runner, case)
        observed = observations_for(subject, FAULTS)
        known = with_known_rewrites(subject.unchanged, FAULTS, observed, notes.append)
        draft = only_equal_ones(subject, known, observed, notes.append)
        if not draft.changes:
            return " ".join(notes) or "No rewrite applies."
        subject.attempt(subject.unchanged, setup, reuse=setup)  # It shows that the inputs can fail.
        found = subject.attempt(draft, setup, reuse=setup).judgement
        return "" if found.verdict is Verdict.GOOD else " ".join([*notes, found.reason])


def _uncured(names: Sequence[str]) -> dict[str, str]:
    reasons = {}
    with open_sieve() as sieve:
        for name in names:
            try:
                reasons[name] = why_not_cured(sieve, regenerate(name).sample)
            except DmlBisectError as error:
                reasons[name] = str(error).splitlines()[0]
    return {name: why for name, why in reasons.items() if why}


def print_score(outcomes: Mapping[str, Outcome]) -> None:
    found = {name: foreseen(regenerate(name)) for name in outcomes}
    certain = {name for name, matches in found.items() if any(m.certain for m in matches)}
    bad = [name for name, outcome in outcomes.items() if outcome.is_failure]
    good = [name for name, outcome in outcomes.items() if outcome.verdict == "good"]
    with ProcessPoolExecutor(SHARDS) as pool:
        parts = pool.map(_uncured, [bad[shard::SHARDS] for shard in range(SHARDS)])
        uncured = {name: why for part in parts for name, why in part.items()}
    seen = [name for name in bad if explains(found[name], outcomes[name].verdict)]
    for name in bad:
        if name not in seen:
            print(f"Not foreseen: {name}, {outcomes[name].verdict}.")
        if name in uncured:
            print(f"Not cured: {name}. {uncured[name]}")
    for name in certain.intersection(good):
        print(f"Good with a certain finding: {name}, {found[name][0].fault}.")
    rows = {
        "Failures that `scan` foresees": (bad, seen),
        "Failures with a certain finding": (bad, [*certain.intersection(bad)]),
        "Good models with a certain finding": (good, [*certain.intersection(good)]),
        "Good models with any finding": (good, [name for name in good if found[name]]),
        "Failures that the catalogue's rewrites cure": (bad, [*{*bad} - {*uncured}]),
    }
    print("\n| Models | Count | Share |\n| --- | --- | --- |")
    for words, (every, some) in rows.items():
        print(f"| {words} | {len(some)} of {len(every)} | {len(some) / max(len(every), 1):.2%} |")
