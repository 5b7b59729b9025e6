"""Holds a finished run, with private names and paths removed from its text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PureWindowsPath

from .._env.places import Places
from .._env.providers import PROVIDERS, Provider
from .._formats.result import Result
from .._formats.verdict import Verdict
from .._search.axes import DEFAULT_AXIS, axis_named
from .._search.axis import Axis
from .._search.options import RunOptions
from .._search.searching import searchable
from .._search.span import Span
from .._trial.log.answer import AnswerRecord, OutputRecord
from .._trial.log.explanation import ExplanationRecord
from .._trial.log.folder import CONVERTED, RunFolder
from .._trial.log.layers import LayersRecord
from .._util import InputError, Version
from .privacy import Scrubber, private_here
from .sounds import sounds_of

MODEL_NAME = "model.onnx"


@dataclass(frozen=True)
class ReportedRun:
    label: str  # empty, unless several runs are merged
    folder: RunFolder
    answer: AnswerRecord  # This is private, so any of its text has to pass `scrub`.
    result: Result  # This holds nothing private.
    scrub: Scrubber

    @property
    def explanation(self) -> ExplanationRecord | None:
        return self.folder.explanation()

    @property
    def layers(self) -> LayersRecord | None:
        return self.folder.last(LayersRecord, self.answer.layers)

    @property
    def axis(self) -> Axis:
        return axis_named(self.result.axis)

    @property
    def provider(self) -> Provider:
        return PROVIDERS[self.result.provider]

    def name_of(self, output: OutputRecord) -> str:
        which = f" with inputs {output.number + 1}" if len(self.answer.reference.inputs) > 1 else ""
        return self.scrub(output.name) + which

    @cached_property
    def sounds(self) -> dict[str, bytes]:
        """Return the WAV files of the bad trial, or else of the first that gave outputs."""
        trials = (self.answer.shown, *self.answer.trials)
        ran = (each for each in trials if each and each.ending and each.ending.report.outputs)
        return sounds_of(self.folder, self.answer.reference, next(ran, None))

    @property
    def wrong_outputs(self) -> list[OutputRecord]:
        return [output for output in self.answer.outputs if output.wrong]


def runs_of(folders: Sequence[RunFolder]) -> list[ReportedRun]:
    """Put first the run that the report is about: one that is explained, or found a fault."""
    answers = [folder.answer() for folder in folders]
    for folder, answer in zip(folders, answers, strict=True):
        if answer.result.axis != answers[0].result.axis:
            raise InputError(
                f"{folders[0].path} and {folder.path} are runs along different axes.\n"
                "Make a report of each."
            )
        if answer.result.model_sha256 != answers[0].result.model_sha256:
            raise InputError(
                f"{folders[0].path} and {folder.path} are runs of different models.\n"
                "Make a report of each."
            )
    scrub = Scrubber([private_here({}), *(answer.surroundings.private for answer in answers)])
    runs = [
        ReportedRun(
            f"Run {n}" if len(folders) > 1 else "", folder, answer, _shared(answer, scrub), scrub
        )
        for n, (folder, answer) in enumerate(zip(folders, answers, strict=True), 1)
    ]
    return sorted(runs, key=lambda r: (not r.explanation, not r.answer.bad, not r.result.fault))


def input_names(answer: AnswerRecord) -> list[str]:
    sets = [each for each in answer.reference.inputs if each]
    return [f"inputs{n if n > 1 else ''}.npz" for n in range(1, len(sets) + 1)]


def _shared(answer: AnswerRecord, scrub: Scrubber) -> Result:
    result = answer.result
    trials = [
        replace(
            t,
            value=scrub(t.value),
            reason=scrub(t.reason),
            error_node=t.error_node and scrub(t.error_node),
            dll_path=t.dll_path and scrub(t.dll_path),
            runtime_path=t.runtime_path and PureWindowsPath(t.runtime_path).name,
        )
        for t in result.trials
    ]
    return replace(
        result,
        headline=scrub(result.headline),
        notes=tuple(map(scrub, answer.shared_notes or ())),
        recommended_dll=None,
        converted_model=result.converted_model and CONVERTED.as_posix(),
        output_intervals=tuple(replace(i, output=scrub(i.output)) for i in result.output_intervals),
        run_dir="<run>",
        next_command=repeat(answer, MODEL_NAME, input_names(answer), scrub),
        session_options=tuple(map(scrub, result.session_options)),
        other_commands=(),
        trials=tuple(trials),
    )


def repeat(answer: AnswerRecord, model: str, inputs: Sequence[str], scrub: Scrubber) -> str:
    """Return the command that repeats the search without the user's setup and feeds."""
    result, asked, setup = answer.result, answer.asked, answer.setup
    axis = searchable(axis_named(result.axis))
    session = replace(
        setup.own,
        config=tuple((key, scrub(value)) for key, value in setup.own.config),
        provider=tuple((key, scrub(value)) for key, value in setup.own.provider),
        free_dims=setup.own.free_dims if model == MODEL_NAME else (),  # A small model has none.
    )
    options = RunOptions(
        None if asked.command else Path(model),
        tuple(inputs),
        Places(tuple(source for source in asked.sources if source in ("nuget", "pypi", "system"))),
        axis,
        ort=None if asked.command or result.converted_model else setup.onnxruntime,
        adapter=str(setup.adapter.index) if setup.adapter.index else None,
        fault=Verdict(fault) if (fault := asked.fault or result.fault) else None,
        tolerance=asked.tolerance,
        span=Span.split(asked.span) if asked.span else None,
        dml=None if axis.varies_dll else Version.find(setup.directml or ""),
        provider=PROVIDERS[setup.provider],
        command=asked.command and "COMMAND",
        session=session,
    )
    # A run may end on another axis than the one that its --range was for.
    plain = replace(options, span=None)
    choices = [axis.repeat(answer, options), axis.repeat(answer, plain), plain]
    last = replace(plain, axis=axis_named(DEFAULT_AXIS), dml=None)
    return next((each for each in choices if not each.problem()), last).command_line()
