"""Sums up a run of several models, and names the release that is good for all."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from .._env.providers import how_to_move
from .._formats.result import Result
from .._formats.verdict import Verdict
from .._report.several import Overview, write_overview
from .._search.answer import Answer
from .._search.axes import DEFAULT_AXIS
from .._search.members import Member
from .._search.options import RUN_FOLDERS, RunOptions
from .._trial.log import several
from .._trial.log.records import FORMAT
from .._trial.log.several import ModelEntry, SeveralRecord
from .._trial.setup import Setup
from .._util import Progress, counted, files, listed_briefly
from .._util.text import command_line, flag_words, unique_name

_FAILURES = [verdict.value for verdict in Verdict if verdict.is_failure]


@dataclass(frozen=True)
class Overall:
    record: SeveralRecord
    results: dict[str, Result]  # by name, for the models that ran
    overview: Overview
    run_dir: str
    recommended_dll: str | None
    commands: list[str]  # the next one first

    def to_json(self) -> str:
        def described(entry: ModelEntry) -> dict[str, Any]:
            failed = {"conclusion": "inconclusive", "headline": entry.error}
            own = asdict(self.results[entry.name]) if entry.name in self.results else failed
            return {"model": entry.model, "name": entry.name, **own, "error": entry.error or None}

        fields = {
            "format": FORMAT,
            "models": [*map(described, self.record.entries)],
            "recommended": self.record.recommended,
            "recommended_dll": self.recommended_dll,
            "onnxruntime": self.record.onnxruntime,
            "headline": self.record.headline,
            "issues": [{"models": i.models, **asdict(i.reports)} for i in self.overview.issues],
            "run_dir": self.run_dir,
            "next_command": self.commands[0],
            "other_commands": self.commands[1:],
        }
        return json.dumps(fields, indent=2, allow_nan=False)


def conclude_all(
    out: Path,
    members: Sequence[Member],
    answers: Mapping[str, Answer],
    best: Setup | None,
    progress: Progress,
) -> Overall:
    """Write the list of models, the result and the reports, once each answer is logged."""
    searches = [answer.search for answer in answers.values()]
    logged = {name: each.search.case.folder.answer() for name, each in answers.items()}
    results = {name: answer.result for name, answer in logged.items()}
    known = {name: answer.known_faults for name, answer in logged.items()}
    record = SeveralRecord(
        tuple(
            ModelEntry(m.name, str(m.typed.model), m.error, known.get(m.name, ())) for m in members
        ),
        best.directml if best else None,
        best.onnxruntime if best else None,
        _headline(members, answers, best),
    )
    several.conclude_several(out, record)
    overview = write_overview(out, out, progress, include_model=False)
    dll = searches[0].runner.dll(best) if best else None
    commands = _commands(out, (searches or members)[0].options, results, best)
    found = Overall(record, results, overview, str(out), str(dll.path) if dll else None, commands)
    files.write(out / several.RESULT, f"{found.to_json()}\n".encode())
    return found


def usual_folder(paths: Sequence[Path], options: RunOptions) -> Path:
    names = sorted(str(path.resolve()) for path in paths)
    mark = files.text_digest(
        *names, options.axis.name, options.provider.key, *options.session.flags
    )
    stem = Path(names[0]).name[:40] if len(names) == 1 else "models"
    return RUN_FOLDERS / f"{unique_name(stem, set())}-{mark[:8]}"


def _headline(members: Sequence[Member], answers: Mapping[str, Answer], best: Setup | None) -> str:
    if not answers:
        return "No model could be run."
    failed, faulty = len(members) - len(answers), [a for a in answers.values() if a.finding.fault]
    every = f"all {len(answers)} models" if len(answers) > 1 else "the model"
    every += " that ran" if failed else ""
    words = f"A fault was found in {len(faulty)} of {counted(len(answers), 'model')}."
    words = words if faulty else f"No fault was found in {counted(len(answers), 'model')}."
    words += f" {counted(failed, 'other')} could not be run." if failed else ""
    if fused := [n for n, a in answers.items() if a.fields.get("fixed_dims_verdict") in _FAILURES]:
        words += f" With fixed dimensions, there is one in {listed_briefly(fused)}."
    if best:
        words += (
            f" DirectML {best.directml} is the newest release that is good for {every}, with "
            f"{best.runtime_name}."
        )
        if best.runtime < max(answer.search.home.runtime for answer in answers.values()):
            native = any(answer.search.is_native for answer in answers.values())
            words += f" So onnxruntime has to go back. {how_to_move(best.runtime, native=native)}"
    elif all(answer.search.options.axis.name == DEFAULT_AXIS for answer in answers.values()):
        never = [name for name, answer in answers.items() if not answer.finding.good]
        why = f", since none is for {listed_briefly(never)}" if never else ""
        words += f" No release is shown good for {every}{why}."
    return words


def _commands(
    out: Path, options: RunOptions, results: Mapping[str, Result], best: Setup | None
) -> list[str]:
    places, faults = options.places, {result.fault for result in results.values()} - {None}
    steps = []
    if faults - {"slow"}:
        steps.append(["fix", str(out), *flag_words([("--cache", places.cache)])])
    if faults and best:
        steps.append(["pin", str(out), *places.own_setup()])
    own = [r.next_command for r in results.values() if r.fixed_dims_verdict in _FAILURES]
    commands = [command_line(["dmlbisect", *words]) for words in steps]
    return commands or own[:1] or [command_line(["dmlbisect", "report", str(out)])]
