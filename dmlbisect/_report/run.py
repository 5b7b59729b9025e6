"""A finished run, with its text made fit for a report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .._core.errors import InputError
from .._core.text import command_line
from .._log.answer import AnswerRecord, OutputRecord
from .._log.explanation import ExplanationRecord
from .._log.folder import RunFolder
from .._log.result import Result
from .privacy import Scrubber, private_here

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
    return sorted(
        runs, key=lambda r: (not r.explanation, not r.result.first_bad, not r.result.fault)
    )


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
            dll_path=t.dll_path and scrub(t.dll_path),
        )
        for t in result.trials
    ]
    notes = [note.removesuffix(f": {result.recommended_dll}") for note in result.notes]
    return replace(
        result,
        headline=scrub(result.headline),
        notes=tuple(scrub(note if note in result.notes else f"{note}.") for note in notes),
        recommended_dll=None,
        run_dir="<run>",
        next_command=repeat(answer, MODEL_NAME, input_names(answer)),
        trials=tuple(trials),
    )


def repeat(answer: AnswerRecord, model: str, inputs: Sequence[str]) -> str:
    """The command that finds the same on a machine without the user's setup and feeds."""
    result, asked = answer.result, answer.asked
    flags: list[tuple[str, object]] = [("--inputs", name) for name in inputs]
    flags += [("--ort", result.onnxruntime), ("--good", result.last_good)]
    flags += [("--bad", result.first_bad), ("--adapter", answer.trials[0].adapter.index or None)]
    flags += [("--fault", asked.fault or (result.fault if result.fault != "wrong" else None))]
    flags += [("--source", source) for source in asked.sources if source in ("nuget", "pypi")]
    if asked.tolerance:
        flags += [("--rtol", asked.tolerance.rtol), ("--atol", asked.tolerance.atol)]
    words = [word for flag, value in flags if value is not None for word in (flag, str(value))]
    return command_line(["dmlbisect", "run", model, *words])
