"""Runs each sample of the catalogue across the DLLs and the runtimes."""

from collections.abc import Sequence
from dataclasses import replace

from dmlbisect._env.history import SERIES, WHEEL_RELEASES, is_windowsml, series_of
from dmlbisect._env.places import Places
from dmlbisect._env.releases import find_releases
from dmlbisect._env.workspace import open_workspace
from dmlbisect._faults.fault import KnownFault
from dmlbisect._trial.runner import Runner
from dmlbisect._trial.setup import Setup
from dmlbisect._util.progress import Progress
from dmlbisect._util.version import Version

from .. import CACHE
from .sieve import INVALID, Sieve

_SIGNS = {"good": ".", "wrong": "W", "error": "E", "crash": "C", INVALID: " "}


def print_places(faults: Sequence[KnownFault], parts: Sequence[str]) -> None:
    """Try each series of wheels with its own DLL, and each older DLL under the last wheel."""
    with open_workspace(Places(sources=("pypi",), cache=CACHE), Progress()) as space:
        catalog = find_releases(space, None).catalog
        sieve = Sieve(space, Runner(space, catalog))
        last = {series_of(v).minor: v for v in WHEEL_RELEASES if not is_windowsml(v)}
        runtimes = [*(last[series.minor] for series in SERIES), WHEEL_RELEASES[-1]]
        setups = [replace(sieve.newest, onnxruntime=str(each)) for each in runtimes]
        oldest = series_of(sieve.newest.runtime).oldest_directml
        releases = sorted(each for each in catalog.versions if each >= oldest)
        setups += [replace(sieve.newest, directml=str(each)) for each in releases]
        setups = [each for each in setups if not parts or any(p in str(each) for p in parts)]
        columns = [_column(sieve, setup, faults) for setup in setups]
    for number, setup in enumerate(setups):
        print(f"{number + 1:3}: {setup}")
    print(f"\n{''.join(f'{number + 1:3} ' for number in range(len(setups)))}")
    for fault, signs in zip(faults, zip(*columns, strict=True), strict=True):
        print(f"{''.join(f'{sign:>4}' for sign in signs)}  {fault.id}")
    print("\nWrong, Error, Crash, . for good, ? for undecided. A ! is against the catalogue.")


def _column(sieve: Sieve, setup: Setup, faults: Sequence[KnownFault]) -> list[str]:
    outcomes = sieve.outcomes([fault.sample.build() for fault in faults], setup)
    sieve.runner.retire(setup, setup.runtime)
    directml = Version.find(setup.directml or "") or series_of(setup.runtime).directml
    return [
        _SIGNS.get(outcome.verdict, "?")
        + ("!" if outcome.verdict != INVALID and wanted != outcome.is_failure else " ")
        for outcome, fault in zip(outcomes, faults, strict=True)
        for wanted in [fault.affects(directml, setup.runtime)]
    ]
