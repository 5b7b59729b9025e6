"""What the user asked for, checked once."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._env.places import Places
from .._env.providers import DIRECTML, Provider, provider_named
from .._judge.compare import Tolerance
from .._judge.verdict import Verdict
from .._util.errors import InputError
from .._util.text import flag_words, without_secrets
from .._util.version import Version
from .span import Span

_AXES = ("directml", "ort", "wheel", "adapter", "settings")


@dataclass(frozen=True)
class Options:
    model: Path | None
    inputs: tuple[str, ...]
    places: Places
    good: Version | None = None
    bad: Version | None = None
    everything: bool = False
    ort: str | None = None
    adapter: str | None = None
    fault: Verdict | None = None
    tolerance: Tolerance | None = None
    timeout: float | None = None
    out: Path | None = None
    axis: str = "directml"
    span: Span | None = None
    dml: Version | None = None
    provider: Provider = DIRECTML
    command: str | None = None
    shapes: tuple[str, ...] = ()
    seed: int | None = None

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
        model: Path | None,
        inputs: tuple[str, ...],
        places: Places,
        *,
        good: str | None = None,
        bad: str | None = None,
        all_releases: bool = False,
        fault: str | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        axis: str | None = None,
        span: str | None = None,
        dml: str | None = None,
        provider: str | None = None,
        **plain: Any,
    ) -> "Options":
        chosen = provider_named(provider)
        axis = _axis(axis or ("directml" if chosen is DIRECTML else "ort"))
        if axis.startswith("dim:") and (good or bad):
            raise InputError("--good and --bad take releases.\nGive the sizes as --range LO:HI.")
        return cls(
            model,
            inputs,
            places,
            good=version("--good", good),
            bad=version("--bad", bad),
            everything=all_releases,
            fault=_fault(fault),
            tolerance=_tolerance(rtol, atol),
            axis=axis,
            span=None if span is None else Span.parse(span, sizes=axis.startswith("dim:")),
            dml=version("--dml", dml),
            provider=chosen,
            **plain,
        )

    def words(self) -> list[str]:
        """The arguments that say what to run where, for the commands that are suggested."""
        p = self.places
        flags: list[tuple[str, object]] = [("--inputs", path) for path in self.inputs]
        flags += [("--shape", shape) for shape in self.shapes]
        flags += [("--seed", self.seed), ("--command", self.command)]
        flags += [("--provider", None if self.provider is DIRECTML else self.provider.key)]
        flags += [("--source", without_secrets(source)) for source in p.sources]
        flags += [("--dll", path) for path in p.dlls]
        flags += [("--ort", self.ort), ("--adapter", self.adapter), ("--timeout", self.timeout)]
        if self.tolerance:
            flags += [("--rtol", self.tolerance.rtol), ("--atol", self.tolerance.atol)]
        model = self.model.absolute() if self.model and str(self.model)[0] == "-" else self.model
        given = [*([str(model)] if model else []), *flag_words(flags), *p.own_setup()]
        return given + ["--offline"] * p.offline

    def axis_words(self) -> list[str]:
        axis = None if self.axis == "directml" else self.axis
        wheels = [("--good", self.good), ("--bad", self.bad)] if axis == "wheel" else []
        return flag_words([("--axis", axis), *wheels, ("--range", self.span), ("--dml", self.dml)])


def _axis(text: str) -> str:
    kind, _, name = text.partition(":")
    kind = {"dml": "directml", "onnxruntime": "ort"}.get(kind.lower(), kind.lower())
    if kind == "dim" and name:
        return f"dim:{name}"
    if kind in _AXES and not name:
        return kind
    raise InputError(f"--axis {text!r} is unknown.\nChoose {', '.join(_AXES)} or dim:NAME.")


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
