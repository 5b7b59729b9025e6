"""Tries the tool on this machine, with faults whose answers are known."""

import importlib.metadata
import json
import platform
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from .._env.places import Places
from .._env.workspace import file_errors_explained
from .._model.demo import write_demo
from .._report.privacy import Scrubber, private_here
from .._report.run import runs_of
from .._search.options import RUN_FOLDERS, RunOptions
from .._trial.log.folder import RunFolder
from .._util import files
from .._util.errors import DmlBisectError
from .._util.progress import Progress
from .run import run

FORMAT = 1
RESULT = Path("dmlbisect-selftest.json")
_RUNTIME = "1.24.4"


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


def selftest(
    names: tuple[str, ...], places: Places, adapter: str | None, progress: Progress
) -> list[StepResult]:
    """The file is written after each step, so that even a crash of Windows leaves something."""
    outcomes: list[StepResult] = []
    about = {"format": FORMAT, "tool": importlib.metadata.version("dmlbisect")}
    about |= {"system": platform.platform(), "python": platform.python_version()}
    with file_errors_explained():
        for name in names or STEPS:
            progress.say(f"\nSelf-test: {name}")
            outcomes.append(_take(name, places, adapter, progress))
            steps = [asdict(outcome) for outcome in outcomes]
            files.write(RESULT, json.dumps({**about, "steps": steps}, indent=1).encode())
    return outcomes


def _take(name: str, places: Places, adapter: str | None, progress: Progress) -> StepResult:
    step, folder, started = STEPS[name], RUN_FOLDERS / "selftest" / name, time.monotonic()
    files.remove(folder)  # No trial may be replayed from an earlier log.
    model, inputs = write_demo(folder, step.model)
    flags: dict[str, Any] = {"ort": _RUNTIME, "adapter": adapter, "out": folder} | step.flags
    try:
        run(RunOptions.parse(model, (str(inputs),), places, **flags), progress)
    except DmlBisectError as error:
        scrub = Scrubber([private_here({"<folder>": Path.cwd()})])
        said, result = scrub(" ".join(str(error).split())), None
    else:
        result = asdict(runs_of([RunFolder.read(folder)])[0].result)  # without private text
        said = result["headline"]
    met = result is not None and all(result[key] == want for key, want in step.expected.items())
    return StepResult(name, met, said, round(time.monotonic() - started, 1), step.expected, result)
