"""Tries the tool on this machine, with faults whose answers are known."""

import importlib.metadata
import json
import platform
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from .._env.places import Places
from .._env.workspace import file_errors_explained
from .._faults.catalogue import FAULTS, fault_named
from .._faults.fault import NEWEST, KnownFault
from .._formats.verdict import Verdict
from .._model.demo import write_demo
from .._model.inputs.arrays import npz_bytes
from .._report.privacy import Scrubber, private_here
from .._report.run import runs_of
from .._search.options import RUN_FOLDERS, RunOptions
from .._trial.log.folder import RunFolder
from .._util import DmlBisectError, InputError, Progress, files
from .check import check
from .run import run

FORMAT = 1
RESULT = Path("dmlbisect-selftest.json")
_RUNTIME, _ALL_FAULTS = "1.24.4", "faults"


@dataclass(frozen=True)
class Step:
    model: str
    flags: dict[str, Any]
    expected: dict[str, object]  # fields of the result


# Only what every source of DLLs agrees on is expected.
STEPS = {
    "regression": Step(
        "gate",
        {"good": "1.12.1", "bad": "1.13.1"},
        {"conclusion": "regression", "last_good": "1.12.1"},
    ),
    "fix": Step("casts", {"span": "1.10.1:1.12.1"}, {"last_good": "1.10.1", "fixed_in": "1.12.1"}),
    "error": Step(
        "identity",
        {"span": "1.9.0:1.9.1", "fault": "error"},
        {"first_bad": "1.9.0", "fixed_in": "1.9.1"},
    ),
    "adapters": Step("half", {"axis": "adapter"}, {"conclusion": "no-fault"}),
    "settings": Step("gate", {"axis": "settings"}, {"good_values": ("graph fusion off",)}),
    "wheels": Step(
        "gate",
        {"axis": "wheel", "good": "1.16.3", "bad": "1.17.3", "ort": None},
        {"blamed": "directml"},
    ),
    "timing": Step("half", {"span": "1.15.4:1.15.4", "fault": "slow"}, {"conclusion": "no-fault"}),
}


@dataclass(frozen=True)
class StepResult:
    name: str
    as_expected: bool
    said: str
    seconds: float
    expected: dict[str, object]
    result: dict[str, Any] | None


def steps_named(names: Sequence[str]) -> list[str]:
    """Return the steps, each in `STEPS` or a fault's id. "faults" stands for all the ids."""
    ids = [fault.id for fault in FAULTS]
    if unknown := {*names} - {*STEPS, _ALL_FAULTS, *ids}:
        raise InputError(
            f"There is no step {min(unknown)!r}.\nChoose from {', '.join(STEPS)}, {_ALL_FAULTS}, "
            "and the ids that `dmlbisect faults` lists."
        )
    steps = (step for name in names or STEPS for step in (ids if name == _ALL_FAULTS else [name]))
    return list(dict.fromkeys(steps))


def selftest(
    names: Sequence[str], places: Places, adapter: str | None, progress: Progress
) -> list[StepResult]:
    """Take the steps, and save the result after each, so that a crash of Windows leaves some."""
    outcomes: list[StepResult] = []
    about = {"format": FORMAT, "tool": importlib.metadata.version("dmlbisect")}
    about |= {"system": platform.platform(), "python": platform.python_version()}
    with file_errors_explained():
        for name in steps_named(names):
            progress.say(f"\nSelf-test: {name}")
            outcomes.append(_take(name, places, adapter, progress))
            steps = [asdict(outcome) for outcome in outcomes]
            files.write(RESULT, json.dumps({**about, "steps": steps}, indent=1).encode())
    return outcomes


def _take(name: str, places: Places, adapter: str | None, progress: Progress) -> StepResult:
    folder, started = RUN_FOLDERS / "selftest" / name, time.monotonic()
    files.remove(folder)  # No trial may be replayed from an earlier log.
    if step := STEPS.get(name):
        (model, inputs), expected = write_demo(folder, step.model), step.expected
        flags: dict[str, Any] = {"ort": _RUNTIME, "adapter": adapter, "out": folder} | step.flags
    else:
        fault = fault_named(name)
        (model, inputs), expected = _write_sample(folder, fault), {"verdict": fault.effect}
        directml, runtime = NEWEST if NEWEST in fault.measured_on else fault.measured_on[-1]
        flags = {"ort": runtime, "dml": directml, "adapter": adapter}
    result: dict[str, Any] | None = None
    scrub = Scrubber([private_here({"<folder>": Path.cwd()})])
    try:
        options = RunOptions.parse(model, (str(inputs),), places, **flags)
        said, result = _searched(options, progress) if step else _checked(options, progress, scrub)
    except DmlBisectError as error:
        said = scrub(" ".join(str(error).split()))
    met = result is not None and all(result[key] == want for key, want in expected.items())
    return StepResult(name, met, said, round(time.monotonic() - started, 1), expected, result)


def _searched(options: RunOptions, progress: Progress) -> tuple[str, dict[str, Any]]:
    assert options.model
    folder = Path(run([options.model], options, progress).results[""].run_dir)
    result = asdict(runs_of([RunFolder.read(folder)])[0].result)  # without private text
    return result["headline"], result


def _checked(
    options: RunOptions, progress: Progress, scrub: Scrubber
) -> tuple[str, dict[str, Any]]:
    assert options.model
    ((_, found),) = check([options.model], options, progress)
    assert found
    trial = found.trial
    verdict, reason = Verdict(trial.verdict), scrub(trial.reason)
    shows = "shows" if verdict.is_failure else "does not show"
    said = "could not be tried" if verdict is Verdict.UNTESTABLE else shows
    result = asdict(replace(trial, reason=reason, dll_path=None))
    return f"The fault {said} on {trial.adapter}{reason and ': '}{reason}.", result


def _write_sample(folder: Path, fault: KnownFault) -> tuple[Path, Path]:
    model, feed = fault.sample.build()
    files.write(file := folder / "sample.onnx", model.SerializeToString())
    files.write(inputs := folder / "sample.npz", npz_bytes(feed))
    return file, inputs
