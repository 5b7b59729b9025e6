"""Puts what `fix` did into words, and into its public result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .._cure.draft import Attempt, Draft
from .._env import history
from .._env.providers import move_lines
from .._faults.general import UNCATALOGUED
from .._faults.rewrites.placement import ON_THE_CPU
from .._faults.rule import Applied
from .._formats.cure import Change, FixResult, Remaining
from .._model import weights
from .._search.axes import axis_named
from .._search.options import RunOptions
from .._search.testbed import Testbed
from .._trial.setup import DEFAULT_SETTINGS, Setup
from .._util import Version, counted, listed, listed_briefly
from .._util.text import command_line, flag_words, size, without_secrets
from .._worker.protocol import Report
from .lines import lines_for
from .notes import session_notes, stage_notes
from .running import running_notes


@dataclass(frozen=True)
class BeforeAndAfter:
    """The first trial of `fix`, and the last."""

    before: Attempt
    after: Attempt
    written: Path | None
    ran_out_of_time: bool
    shared: Setup | None = None  # under which the original is good too
    good_size: str = ""  # at which a model that is not cured is good

    @property
    def is_file_enough(self) -> bool:
        return self.after.setup == self.before.setup


def edits_of(draft: Draft) -> str:
    each = (f"{c.words} at {counted(len(c.nodes), 'node')}" for c in draft.changes)
    return "; ".join(each)


def cure_words(both: BeforeAndAfter) -> str:
    """Say what the cure is, with none of the user's names."""
    before, after = both.before.setup, both.after.setup
    edits = edits_of(both.after.draft)
    parts = [f"a changed model ({edits})"] if edits else []
    if after.settings != DEFAULT_SETTINGS:
        parts.append(f"the session setting {after.settings!r}")
    parts += [f"the session entry {key}={value}" for key, value in after.config]
    if after.own.buffers != before.own.buffers:
        parts.append("one buffer for each past and its present")
    if after.own.lock != before.own.lock:
        parts.append("one lock around every run")
    if after.runtime != before.runtime:
        parts.append(after.runtime_name)
    elif after.directml != before.directml:
        parts.append(after.provider_name)
    return f"The outputs are good with {listed(parts)}."


def result_of(
    both: BeforeAndAfter, bed: Testbed, given: RunOptions, notes: Sequence[str]
) -> FixResult:
    before, after = both.before, both.after
    setup, cured = after.setup, after.is_good
    first, last = _report_of(before), _report_of(after)
    file = both.written or bed.model_case.model.path
    file = file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file
    needs_session = cured and not both.is_file_enough
    left = Remaining(fault=UNCATALOGUED, nodes=after.culprits, why=_why_left(after))
    shown, loaded = (both.shared, given.model) if both.shared else (setup, file)
    lines = lines_for(shown.session, shown.adapter.index, str(loaded), shown.onnxruntime)
    trials = [bed.described(each.outcome, each.judgement) for each in (before, after)]
    trials = [replace(t, value=str(n)) for n, t in enumerate(trials[: 1 if before is after else 2])]
    caveat = bed.space.host_facts.caveat
    return FixResult(
        cured=cured,
        model=str(both.written) if both.written else None,
        verdict=after.judgement.verdict.value,
        verdict_before=before.judgement.verdict.value,
        remaining=(left,) if after.judgement.verdict.is_failure else (),
        session=_session(both) if needs_session else {},
        install=tuple(_install(both, given)) if needs_session else (),
        lines=lines if needs_session or both.shared else {},
        onnxruntime=setup.loaded_release,
        good_size=both.good_size or None,
        directml=next((dll.version for dll in last.dlls), setup.directml),
        dll_sha256=after.outcome.record.dll_sha256,
        cpu_nodes_before=len(first.cpu_ops) if first.stage in ("repeats", "done") else None,
        cpu_nodes_after=len(last.cpu_ops) if last.stage == "done" else None,
        second_size=after.also_good_at or None,
        seconds_before=before.seconds,
        seconds_after=after.seconds,
        headline=_headline(both),
        notes=(
            *notes,
            *_left_out(both),
            *_cost(both, bed),
            *session_notes(setup.own),
            *running_notes(trials, before.setup.own),
            *filter(None, [caveat]),
        ),
        next_command=None if cured else _next_command(both, given),
        **of_draft(after.draft if cured else replace(after.draft, changes=())),
    )


def unproved_result(
    draft: Draft,
    left: Sequence[Applied],
    target: Path,
    releases: tuple[Version, Version],
    given: RunOptions,
    notes: Sequence[str],
) -> FixResult:
    directml, runtime = map(str, releases)
    headline = f"The model has no known fault of DirectML {directml} that a rewrite cures."
    if draft.changes:
        headline = f"The known faults of DirectML {directml} are rewritten in {target}."
    is_run = given.model and given.model.is_dir()
    proof = replace(given, model=target) if draft.changes and not is_run else given
    return FixResult(
        cured=not left,
        model=str(target) if draft.changes else None,
        remaining=tuple(Remaining(fault=a.rule.fault, nodes=a.nodes, why=a.rule.why) for a in left),
        onnxruntime=runtime,
        directml=directml,
        headline=f"{headline} With --no-proof it ran on the CPU alone, and not on DirectML.",
        notes=(*notes, *_untried(draft)),
        next_command=proof.command_line("fix" if left or is_run else "check"),
        **of_draft(draft),
    )


def of_draft(draft: Draft) -> dict[str, Any]:
    if not draft.changes:
        return {}
    changes = tuple(
        Change(fault=c.rule.fault, nodes=c.nodes, rewrite=c.words, why=c.rule.why)
        for c in draft.changes
    )
    proof = draft.equality
    conditions = [*(each for c in draft.changes for each in c.conditions), *proof.conditions]
    alone = [f"{counted(proof.drawn, 'input')} to the rewritten nodes alone"] if proof.drawn else []
    return {
        "changes": changes,
        "equal_on": (*proof.inputs, *alone),
        "conditions": (*dict.fromkeys(conditions),),
    }


def _untried(draft: Draft) -> Iterator[str]:
    if nodes := [*map(repr, draft.equality.untried)]:
        yield (
            f"No valid input could be drawn for the node {listed_briefly(nodes)} alone, so its "
            "rewrite was compared only as a part of the whole model."
        )


def _report_of(attempt: Attempt) -> Report:
    ending = attempt.outcome.record.ending
    return ending.report if ending else Report()


def _headline(both: BeforeAndAfter) -> str:
    before, after, written = both.before, both.after, both.written
    own = before.setup.software
    if not after.is_good:
        still = "with the rewrites that were found, " if after.draft.changes else ""
        opening = "The time budget ran out" if both.ran_out_of_time else "No cure is shown"
        smaller = f" It is good at a smaller size, {both.good_size}." if both.good_size else ""
        return f"{opening}: {still}the verdict on {own} is {after.verdict_words}.{smaller}"
    if not both.is_file_enough:
        moved = [c for c in after.draft.changes if c.rule.rewrite is ON_THE_CPU]
        count = counted(sum(len(change.nodes) for change in moved), "node")
        where = f" The session entry puts {count} on the CPU." if moved else ""
        return f"No rewrite alone cures the model on {own}. {cure_words(both)}{where}"
    if not written:
        return f"The model is good on {own} as it is, so nothing was written."
    if before.is_good:
        return (
            f"The model is good on {own} with these inputs, but other shapes or inputs can meet a "
            f"known fault in it. {written} is free of that, and is good too."
        )
    return f"Cured: {written} is good on {own}."


def _why_left(after: Attempt) -> str:
    reason = after.judgement.reason
    return f"{reason}. {after.needs}" if after.needs else reason


def _cost(both: BeforeAndAfter, bed: Testbed) -> Iterator[str]:
    """Say how much larger the cured model is, if that is worth a line."""
    if both.written:
        old = sum(part.stat().st_size for part in bed.model_case.model.parts)
        parts = [both.written, weights.file_beside(both.written)]
        new = sum(p.stat().st_size for p in parts[: len(bed.model_case.model.parts)] if p.exists())
        if abs(new - old) > max(old / 100, 10_000):
            yield f"The cured model takes {size(new)} on disk, and the original {size(old)}."


def _left_out(both: BeforeAndAfter) -> Iterator[str]:
    after = both.after
    if both.written:
        yield from _untried(after.draft)
    yield from stage_notes([after.outcome.measurement])
    if after.draft.changes and not after.is_good:
        tried = listed(dict.fromkeys(change.words for change in after.draft.changes))
        yield f"No model was written, since it is not shown good. The rewrites were: {tried}."


def _session(both: BeforeAndAfter) -> dict[str, str]:
    """Return all that the cure needs beside the file."""
    before, after = both.before.setup, both.after.setup
    had, needs = (
        {**each["config"], **each["provider"], "graph_optimization_level": each["optimisation"]}
        | {"buffers": each["buffers"], "lock": each["lock"] and "true"}
        for each in (before.session, after.session)
    )
    needed = {key: value for key, value in needs.items() if value and value != had.get(key)}
    if after.runtime != before.runtime:
        return needed | {"onnxruntime": after.onnxruntime}
    return needed | ({"directml": str(after.directml)} if after.directml != before.directml else {})


def _install(both: BeforeAndAfter, given: RunOptions) -> list[str]:
    before, after, places = both.before.setup, both.after.setup, given.places
    if after.runtime != before.runtime:
        return move_lines(before.runtime, after.runtime)
    if after.directml == before.directml:
        return []
    sources = flag_words(("--source", without_secrets(source)) for source in places.sources)
    return [command_line(["dmlbisect", "pin", str(after.directml), *sources, *places.own_setup()])]


def _next_command(both: BeforeAndAfter, given: RunOptions) -> str | None:
    """Return the command to try after no cure. `given` is as typed, and may name a run folder."""
    assert given.model
    after = both.after
    if both.ran_out_of_time:
        return given.command_line("fix")
    if both.good_size:
        return None
    if after.judgement.undecided:
        known = [change for change in after.draft.changes if change.rule.fault != UNCATALOGUED]
        return f"{given.command_line('fix')} --no-proof" if known else None
    if not after.judgement.verdict.is_failure:
        return "dmlbisect doctor" if _report_of(after).stage != "done" else None
    if given.model.is_dir():
        return command_line(["dmlbisect", "report", str(given.model)])
    again = replace(given, dml=None, fault=after.judgement.verdict)
    if given.ort and after.setup.runtime < history.LAST_DIRECTML_WHEEL:
        # The DLLs have been tried under this runtime, and the later runtimes have not.
        by_runtime = replace(again, ort=None, axis=axis_named("ort"), verb="run")
        again = again if by_runtime.problem() else by_runtime
    return again.command_line()
