"""What the user asked for, checked once."""

import math
from dataclasses import dataclass
from pathlib import Path

from .._core.errors import InputError
from .._core.text import without_secrets
from .._core.version import Version
from .._judge.compare import Tolerance
from .._judge.evidence import Verdict


@dataclass(frozen=True)
class Places:
    """Where releases come from, and where the user's own setup is."""

    sources: tuple[str, ...] = ()
    dlls: tuple[Path, ...] = ()
    python: Path | None = None
    app_dir: Path | None = None
    offline: bool = False
    cache: Path | None = None

    def __post_init__(self) -> None:
        if self.python and self.app_dir:
            raise InputError("--python and --dir both name your setup.\nGive only one of them.")

    def own_setup(self) -> list[str]:
        """The arguments that lead another command to the same setup and cache."""
        flags = (("--python", self.python), ("--dir", self.app_dir), ("--cache", self.cache))
        return [word for flag, path in flags if path for word in (flag, str(path))]


@dataclass(frozen=True)
class Options:
    model: Path
    inputs: tuple[Path, ...]
    places: Places
    good: Version | None
    bad: Version | None
    everything: bool
    ort: str | None
    adapter: str | None
    fault: Verdict | None
    tolerance: Tolerance | None
    timeout: float | None
    out: Path | None

    def __post_init__(self) -> None:
        version("--ort", self.ort)
        if self.good and self.bad and self.good >= self.bad:
            raise InputError(
                f"--good {self.good} is {'the same as' if self.good == self.bad else 'newer than'} "
                f"--bad {self.bad}, and has to be older.\nSwap them if they are mixed up. To find "
                "the release that fixed a fault, leave both out."
            )
        if self.timeout is not None and not 0 < self.timeout <= 1e6:
            raise InputError(f"--timeout {self.timeout} is out of range.\nGive 0 to 1e6 seconds.")

    @classmethod
    def parse(
        cls,
        model: Path,
        inputs: tuple[Path, ...],
        places: Places,
        *,
        good: str | None = None,
        bad: str | None = None,
        all_releases: bool = False,
        ort: str | None = None,
        adapter: str | None = None,
        fault: str | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        timeout: float | None = None,
        out: Path | None = None,
    ) -> "Options":
        ends = version("--good", good), version("--bad", bad)
        judging = _fault(fault), _tolerance(rtol, atol)
        return cls(model, inputs, places, *ends, all_releases, ort, adapter, *judging, timeout, out)

    def words(self) -> list[str]:
        """The arguments that say what to run where, for the commands that are suggested."""
        p = self.places
        flags: list[tuple[str, object]] = [("--inputs", path) for path in self.inputs]
        flags += [("--source", without_secrets(source)) for source in p.sources]
        flags += [("--dll", path) for path in p.dlls]
        flags += [("--ort", self.ort), ("--adapter", self.adapter), ("--timeout", self.timeout)]
        if self.tolerance:
            flags += [("--rtol", self.tolerance.rtol), ("--atol", self.tolerance.atol)]
        model = self.model.absolute() if str(self.model).startswith("-") else self.model
        given = [word for flag, value in flags if value is not None for word in (flag, str(value))]
        return [str(model), *given, *p.own_setup(), *(["--offline"] if p.offline else [])]


def version(flag: str, text: str | None) -> Version | None:
    if text is None:
        return None
    if found := Version.find(text):
        return found
    raise InputError(f"{flag} {text!r} is not a version.\nWrite it like 1.13.1.")


def _fault(name: str | None) -> Verdict | None:
    kinds = {verdict.value: verdict for verdict in Verdict if verdict.is_failure}
    if name is not None and name not in kinds:
        raise InputError(f"--fault {name!r} is unknown.\nChoose from {', '.join(kinds)}.")
    return kinds[name] if name else None


def _tolerance(rtol: float | None, atol: float | None) -> Tolerance | None:
    given = {name: value for name, value in (("rtol", rtol), ("atol", atol)) if value is not None}
    for name, value in given.items():
        if not 0 <= value < math.inf:
            raise InputError(f"--{name} {value} is out of range.\nGive a number from 0 up.")
    return Tolerance(**given) if given else None
