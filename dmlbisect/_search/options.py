"""What a run is asked to do. Suggested commands are options too, and pass the same rules."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._application.session_file import SessionFile
from .._application.session_options import OPTIONS, SessionOptions
from .._env.places import Places
from .._env.providers import DIRECTML, Provider, provider_named
from .._formats.difference import Tolerance
from .._formats.verdict import Verdict
from .._model.inputs.read import Inputs
from .._model.model import Model
from .._util import InputError, Version, files
from .._util.text import command_line, flag_words, without_secrets
from .axes import DEFAULT_AXIS, axis_named
from .axis import Axis, Rule, SearchFlags

RUN_FOLDERS = Path("dmlbisect-runs")


@dataclass(frozen=True)
class RunOptions(SearchFlags):
    model: Path | None
    inputs: tuple[str, ...]
    places: Places
    axis: Axis
    ort: str | None = None
    adapter: str | None = None
    tolerance: Tolerance | None = None
    timeout: float | None = None
    out: Path | None = None
    dml: Version | None = None
    provider: Provider = DIRECTML
    command: str | None = None
    shapes: tuple[str, ...] = ()
    seed: int | None = None
    session_timeout: float | None = None
    session: SessionOptions = field(default_factory=SessionOptions)
    names_axis: bool = False  # whether --axis was given, so that no other may be chosen
    searches: bool = True  # whether an axis is varied, as by `run`, and not one setup tried
    as_list: bool = False  # whether even one file is a list of models
    is_one_of_several: bool = False
    captured: SessionFile | None = None  # set if the inputs are those of a program's recording

    @classmethod
    def parse(
        cls, model: Path | None, inputs: tuple[str, ...], places: Places, **flags: Any
    ) -> "RunOptions":
        """Read the values of `run`'s flags, as the command line and the Python API give them."""
        provider = provider_named(flags.pop("provider", None))
        flags["names_axis"] = bool(flags.get("axis"))
        axis = axis_named(
            flags.pop("axis", None) or (DEFAULT_AXIS if provider is DIRECTML else "ort")
        )
        if not Version.of_wheel(flags.get("ort") or ""):
            _version("--ort", flags.get("ort"))
        flags |= {name: _version(f"--{name}", flags.get(name)) for name in ("good", "bad", "dml")}
        flags["everything"] = flags.pop("all_releases", False)
        flags["fault"] = _fault(flags.get("fault"))
        flags["tolerance"] = _tolerance(flags.pop("rtol", None), flags.pop("atol", None))
        flags["span"] = None if flags.get("span") is None else axis.parse_range(flags["span"])
        session = SessionOptions.parse({o.name: flags.pop(o.name, None) for o in OPTIONS.values()})
        return cls(model, inputs, places, axis, provider=provider, session=session, **flags)

    @property
    def names_inputs(self) -> bool:
        """Tell whether the flags say which inputs to read or to generate."""
        return bool(self.inputs or self.shapes or self.seed is not None)

    def problem(self) -> str:
        """Return the message for the first broken rule, if any."""
        rules = self._rules()
        return next((f"{cause}.\n{advice}." for broken, cause, advice in rules if broken), "")

    def command_line(self, name: str = "run") -> str:
        """Return the `dmlbisect` command, without --out and --all."""
        return command_line(["dmlbisect", name, *self.words(name)])

    def words(self, name: str) -> list[str]:
        """Return the arguments that give the command `name` these options."""
        places, tolerance = self.places, self.tolerance
        flags: list[tuple[str, object]] = [("--inputs", path) for path in self.inputs]
        flags += [("--shape", shape) for shape in self.shapes]
        flags += [("--seed", self.seed), ("--command", self.command)]
        flags += [("--provider", None if self.provider is DIRECTML else self.provider.key)]
        flags += [("--source", without_secrets(source)) for source in places.sources]
        flags += [("--dll", path) for path in places.dlls]
        flags += [("--ort", self.ort), ("--adapter", self.adapter), ("--timeout", self.timeout)]
        flags += [("--session-timeout", self.session_timeout)]
        model = self.model.absolute() if self.model and str(self.model)[0] == "-" else self.model
        words = [*([str(model)] if model else []), *flag_words(flags), *places.own_setup()]
        words += self.session.flags
        insists = self.names_axis and self.session.has_threads
        usual = (self.axis.name == DEFAULT_AXIS and not insists) or name != "run"
        flags = [("--axis", None if usual else self.axis.name)]
        flags += [
            ("--good", self.good),
            ("--bad", self.bad),
            ("--range", self.span),
            ("--dml", self.dml),
        ]
        if tolerance:
            flags += [("--rtol", f"{tolerance.rtol:.15g}"), ("--atol", f"{tolerance.atol:.15g}")]
        flags += [("--fault", self.fault and self.fault.value)]
        return words + (["--offline"] if places.offline else []) + flag_words(flags)

    def usual_folder(self, model: Model | None, inputs: Inputs) -> Path:
        """Name the run folder by the model and inputs, so that a repeated command finds its log."""
        stem, mark = "command", files.text_digest(self.command)
        if model and self.model:
            mark = files.text_digest(model.sha256, inputs.digest, *self.session.flags)
            stem = self.model.stem
        axis = self.axis.name if self.provider is DIRECTML else self.provider.key
        name = f"{stem[:40]}-{mark[:8]}" + ("" if axis == DEFAULT_AXIS else f"-{axis[:24]}")
        return RUN_FOLDERS / re.sub(r"[^A-Za-z0-9_-]+", "_", name)

    def _rules(self) -> Iterator[Rule]:
        axis, places, slow = self.axis, self.places, self.fault is Verdict.SLOW
        yield (
            self.good and self.bad and self.good >= self.bad,
            f"--good {self.good} is {'the same as' if self.good == self.bad else 'newer than'} "
            f"--bad {self.bad}, and has to be older",
            "Swap them if they are mixed up. To find where a fault was fixed, leave both out",
        )
        for flag, limit in (
            ("--timeout", self.timeout),
            ("--session-timeout", self.session_timeout),
        ):
            yield (
                limit is not None and not 0 < limit <= 1e6,
                f"{flag} {limit} is out of range",
                "Give a number of seconds above 0, and at most 1000000",
            )
        nothing = not (self.model or self.command)
        yield nothing, "There is nothing to run", "Name an .onnx file, or --command"
        if self.provider is not DIRECTML:
            flag, dll = f"--provider {self.provider.key}", self.dml or places.dlls or places.sources
            other = axis.name != "ort"
            yield other, f"{flag} has only onnxruntime's releases to vary", "Give --axis ort"
            yield (
                dll or self.command or places.python or places.app_dir,
                f"{flag} has no DirectML.dll",
                "Leave out --dml, --dll, --source, --python, --dir and --command",
            )
        if self.command:
            yield (
                axis.name not in (DEFAULT_AXIS, "ort"),
                "--command varies only the DLL or onnxruntime",
                "Leave --axis out, or give --axis ort",
            )
            yield self.session, "--command makes its own sessions", "Leave out the session options"
            yield (
                self.tolerance or slow,
                "--command is judged by its exit code alone",
                "Leave out --rtol, --atol and --fault slow, and have it exit with 1 on the fault",
            )
        timed = slow and not self.searches
        yield timed, "One trial has nothing to be slower than", "Use `run --fault slow`"
        yield (
            self.dml and axis.varies_dll and self.searches,
            f"--dml holds the DLL still, and --axis {axis.name} varies it",
            "Leave --dml out, or give another --axis",
        )
        yield (
            places.dlls[1:] and not self.dml and not (self.searches and axis.varies_dll),
            f"{f'--axis {axis.name}' if self.searches else 'One trial'} tries one DLL",
            "Give one --dll, or choose among them with --dml",
        )
        yield from axis.rules(self)


def _version(flag: str, text: str | None) -> Version | None:
    if text is not None and not Version.find(text):
        raise InputError(f"{flag} {text!r} is not a version.\nWrite it like 1.13.1.")
    return Version.find(text or "")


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
