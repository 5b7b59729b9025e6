"""A finished run, with its text made fit for a report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .._env.providers import PROVIDERS, Provider
from .._trial.log.answer import AnswerRecord, OutputRecord
from .._trial.log.explanation import ExplanationRecord
from .._trial.log.folder import CONVERTED, RunFolder
from .._trial.log.result import Result
from .._trial.setup import has_releases
from .._util.errors import InputError
from .._util.text import command_line, flag_words
from .privacy import Scrubber, private_here
from .words.remarks import NEXT_AXIS

MODEL_NAME = "model.onnx"


@dataclass(frozen=True)
class Run:
    label: str  # empty, unless several runs are merged
    folder: RunFolder
    answer: AnswerRecord  # private: any of its text has to pass `scrub`
    result: Result  # fit to share
    scrub: Scrubber

    @property
    def explanation(self) -> ExplanationRecord | None:
        return self.folder.explanation()

    @property
    def provider(self) -> Provider:
        return PROVIDERS[self.result.provider]

    def name_of(self, output: OutputRecord) -> str:
        which = f" with inputs {output.number + 1}" if len(self.answer.reference.inputs) > 1 else ""
        return self.scrub(output.name) + which

    @property
    def wrong_outputs(self) -> list[OutputRecord]:
        return [output for output in self.answer.outputs if output.wrong]


def runs_of(folders: Sequence[RunFolder]) -> list[Run]:
    """The report is about the first: one that is explained, or else found a bad release."""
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
        Run(f"Run {n}" if len(folders) > 1 else "", folder, answer, _shared(answer, scrub), scrub)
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
        )
        for t in result.trials
    ]
    notes = [note.removesuffix(f": {result.recommended_dll}") for note in result.notes]
    notes = [note for note in notes if not note.startswith(NEXT_AXIS)]  # they name the user's files
    return replace(
        result,
        headline=scrub(result.headline),
        notes=tuple(scrub(note if note in result.notes else f"{note}.") for note in notes),
        recommended_dll=None,
        converted_model=result.converted_model and CONVERTED.as_posix(),
        output_intervals=tuple(replace(i, output=scrub(i.output)) for i in result.output_intervals),
        run_dir="<run>",
        next_command=repeat(answer, MODEL_NAME, input_names(answer)),
        trials=tuple(trials),
    )


def repeat(answer: AnswerRecord, model: str, inputs: Sequence[str]) -> str:
    """The command that finds the same on a machine without the user's setup and feeds."""
    result, asked, setup = answer.result, answer.asked, answer.setup
    axis = result.axis
    flags: list[tuple[str, object]] = [("--inputs", name) for name in inputs]
    flags += [("--command", "COMMAND")] if asked.command else []
    flags += [("--provider", setup.provider)] if setup.provider != "directml" else []
    flags += [("--axis", axis)] if axis != "directml" else []
    runtime = result.reference_onnxruntime if axis == "ort" else result.onnxruntime
    flags += [("--ort", None if asked.command or result.converted_model else runtime)]
    flags += [("--dml", setup.directml)] if axis not in ("directml", "wheel") else []
    trusted = answer.reference.directml if axis == "directml" else None  # as the reference
    if has_releases(axis) and result.first_bad:
        bad = answer.shown.setup.value(axis) if answer.shown else result.first_bad
        flags += [("--good", trusted or result.last_good), ("--bad", bad)]
    elif trusted or axis == "wheel":
        flags += [("--good", trusted or asked.good), ("--bad", asked.bad)]
    elif result.last_good:
        flags += [("--range", f"{result.last_good}:{result.first_bad}")]
    elif axis not in ("adapter", "settings"):
        flags += [("--range", asked.span)]
    flags += [("--adapter", setup.adapter.index or None)]
    flags += [("--fault", asked.fault or result.fault)]
    flags += [("--source", source) for source in asked.sources if source in ("nuget", "pypi")]
    if asked.tolerance:
        flags += [("--rtol", asked.tolerance.rtol), ("--atol", asked.tolerance.atol)]
    return command_line(
        ["dmlbisect", "run", *([] if asked.command else [model]), *flag_words(flags)]
    )
