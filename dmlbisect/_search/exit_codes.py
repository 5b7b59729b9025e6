"""Turns a verdict into the exit code that `git bisect run` expects."""

from collections.abc import Iterator

from .._env import history
from .._formats.verdict import Verdict
from .._trial.setup import Setup
from .._util import Version


def exit_code_for(verdict: Verdict, sought: Verdict | None, setup: Setup) -> int:
    is_bad = verdict.is_failure and not any(excuses(verdict, sought, setup))
    return 0 if verdict is Verdict.GOOD else 1 if is_bad else 125


def excuses(verdict: Verdict, sought: Verdict | None, setup: Setup) -> Iterator[str]:
    """Say why a failure counts as untestable, if it does."""
    release = Version.find(setup.directml or "")
    shipped = history.series_of(setup.runtime).directml if setup.onnxruntime else None
    if sought and verdict.is_failure and verdict is not sought:
        yield f"This counts as untestable, since the fault sought is --fault {sought.value}."
    elif not sought and verdict is Verdict.ERROR and release and shipped and release < shipped:
        yield (
            f"{setup.runtime_name} was made for DirectML {shipped}, so this may only be a "
            "feature that the older DLL lacks. It counts as bad with --fault error."
        )
