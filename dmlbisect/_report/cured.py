"""Puts what `fix` did into words, and into its public result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .._cure.draft import Attempt, Draft
from .._cure.placement import work_on_cpu
from .._env import history
from .._env.places import Places
from .._env.providers import DIRECTML, move_lines
from .._faults.catalogue import is_catalogued
from .._faults.foresee import Foreseen
from .._faults.general import UNCATALOGUED
from .._faults.left_on_cpu import LEFT_ON_CPU
from .._faults.rewrites.placement import ON_THE_CPU
from .._faults.rule import Applied
from .._formats.cure import Change, FixResult, Remaining
from .._formats.remedy import Remedy
from .._judge.judgement import notes_of
from .._model.inputs.resize import free_sizes
from .._model.model import read_model
from .._search.axes import axis_named
from .._search.options import RunOptions
from .._search.testbed import Testbed
from .._trial.remedies import options_of
from .._trial.setup import Setup
from .._util import Version, counted, listed, listed_briefly
from .._util.text import command_line, flag_words, size, without_secrets
from .._worker.protocol import Report
from .lines import lines_for
from .notes import reference_notes, session_notes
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
    foreseen: Sequence[Foreseen] = ()  # the known faults that ordinary use of a good model meets
    too_old: str = ""  # a sentence, if the model is good with the DLL of its runtime
    has_tried_dlls: bool = False

    @property
    def remedy(self) -> Remedy:
        return self.after.remedy_for(self.before.setup)


def cure_words(remedy: Remedy) -> str:
    return f"The outputs are good with {remedy}."


def result_of(
    both: BeforeAndAfter, bed: Testbed, given: RunOptions, notes: Sequence[str]
) -> FixResult:
    before, after = both.before, both.after
    setup, cured = after.setup, after.is_good
    first, last = _report_of(before), _report_of(after)
    captured = bed.options.captured
    own = Path(captured.source) if captured and captured.source else bed.model_case.model.path
    file = both.written or own
    file = file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file
    needs_session = cured and not both.remedy.needs_only_the_file
    is_only_a_dll = both.remedy == Remedy(directml=setup.directml)
    shown, loaded = (both.shared, given.model) if both.shared else (setup, file)
    lines = lines_for(shown.session, shown.adapter.index, str(loaded), shown.onnxruntime)
    trials = [bed.described(each.outcome) for each in (before, after)]
    trials = [replace(t, value=str(n)) for n, t in enumerate(trials[: 1 if before is after else 2])]
    caveat = bed.space.host_facts.caveat
    return FixResult(
        cured=cured and not both.foreseen,
        model=str(both.written) if both.written else None,
        verdict=after.judgement.verdict.value,
        verdict_before=before.judgement.verdict.value,
        language=bed.language,
        not_reproduced=unseen.value if (unseen := before.judgement.witnessed) else None,
        remaining=(*_remaining(both, bed),),
        session=needs_of(both.remedy) if needs_session else {},
        install=tuple(_install(both, given, bed.options.places)) if needs_session else (),
        lines=lines if (needs_session and not is_only_a_dll) or both.shared else {},
        onnxruntime=setup.loaded_release,
        good_size=both.good_size or None,
        directml=next((dll.version for dll in last.dlls), setup.directml),
        dll_sha256=after.outcome.record.dll_sha256,
        cpu_nodes_before=len(first.cpu_ops) if first.stage in ("repeats", "done") else None,
        cpu_nodes_after=len(last.cpu_ops) if last.stage == "done" else None,
        copies_before=first.copies if first.stage in ("repeats", "done") else None,
        copies_after=last.copies if last.stage == "done" else None,
        second_size=after.also_good_at or None,
        seconds_before=before.seconds,
        seconds_after=after.seconds,
        headline=f"{both.too_old} {_headline(both)}".strip(),
        notes=(
            *dict.fromkeys(notes),
            *bed.inputs.notes,
            *_left_out(both),
            *reference_notes(bed.model_case.reference.record),
            *_cost(both, bed),
            *session_notes(setup.own),
            *running_notes(trials, before.setup.own),
            *filter(None, [caveat]),
        ),
        next_command=None if cured else _next_command(both, bed, given),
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
    if both.foreseen:
        names = listed(dict.fromkeys(each.fault.id for each in both.foreseen))
        return (
            f"No cure is shown: {written or 'the model'} is good on {own} with these inputs, but "
            f"ordinary use meets the known fault {names}, which could not be rewritten."
        )
    if both.too_old and both.remedy == Remedy(directml=after.setup.directml):
        return "Nothing was rewritten."
    if not both.remedy.needs_only_the_file:
        moved = [c for c in after.draft.changes if c.rule.rewrite is ON_THE_CPU]
        count = counted(sum(len(change.nodes) for change in moved), "node")
        where = f" The session entry puts {count} on the CPU." if moved else ""
        return f"No rewrite alone cures the model on {own}. {cure_words(both.remedy)}{where}"
    if not written:
        return f"The model is good on {own} as it is, so nothing was written."
    if before.is_good and (back := [c for c in after.draft.changes if c.rule.fault == LEFT_ON_CPU]):
        count = counted(sum(len(change.nodes) for change in back), "node")
        return (
            f"The model is good on {own}, but onnxruntime left real work to the CPU, at {count}. "
            f"{written} gives that to DirectML, and is good too."
        )
    if before.is_good:
        return (
            f"The model is good on {own} with these inputs, but other shapes or inputs can meet a "
            f"known fault in it. {written} is free of that, and is good too."
        )
    return f"Cured: {written} is good on {own}."


def _remaining(both: BeforeAndAfter, bed: Testbed) -> Iterator[Remaining]:
    after = both.after
    if after.judgement.verdict.is_failure:
        reason = after.judgement.reason + ("" if after.other_size else bed.size_words)
        why = f"{reason}. {after.needs}" if after.needs else reason
        yield Remaining(fault=UNCATALOGUED, nodes=after.culprits, why=why)
    for each in both.foreseen:
        why = f"{each.fault.sentence} It shows if {each.doubt.condition}."
        yield Remaining(fault=each.fault.id, nodes=each.nodes, why=why)


def _cost(both: BeforeAndAfter, bed: Testbed) -> Iterator[str]:
    """Say how much larger the cured model is, if that is worth a line."""
    if both.written:
        old = sum(part.stat().st_size for part in bed.model_case.model.parts)
        new = sum(part.stat().st_size for part in read_model(both.written).parts)
        if abs(new - old) > max(old / 100, 10_000):
            yield f"The cured model takes {size(new)} on disk, and the original {size(old)}."


def _left_out(both: BeforeAndAfter) -> Iterator[str]:
    after = both.after
    if both.written:
        yield from _untried(after.draft)
    yield from notes_of([after.judgement])
    if after.is_good and after.setup.provider == DIRECTML.key:
        for gap, nodes in work_on_cpu(after).items():
            yield f"Real work stays on the CPU, at {counted(len(nodes), 'node')}. {gap.why}"
    if after.draft.changes and not after.is_good:
        tried = listed(dict.fromkeys(change.words for change in after.draft.changes))
        yield f"No model was written, since it is not shown good. The rewrites were: {tried}."


def needs_of(remedy: Remedy) -> dict[str, str]:
    """Return all that a remedy needs beside the file, as the result's `session` has it."""
    options = options_of(remedy)
    needs = {
        **dict(options.config + options.provider),
        "graph_optimization_level": options.optimisation,
        "buffers": options.buffers,
        "lock": "true" if remedy.lock else None,
        "keep_newest": "true" if remedy.keep_newest else None,
        "onnxruntime": remedy.onnxruntime,
        "directml": remedy.directml,
    }
    return {name: value for name, value in needs.items() if value}


def _install(both: BeforeAndAfter, given: RunOptions, found: Places) -> list[str]:
    """`found` has the application's folder also where only its recording names that."""
    remedy = both.remedy
    places = replace(given.places, python=found.python, app_dir=found.app_dir)
    if remedy.onnxruntime:
        return move_lines(both.before.setup.runtime, both.after.setup.runtime)
    if not remedy.directml:
        return []
    sources = flag_words(("--source", without_secrets(source)) for source in places.sources)
    return [command_line(["dmlbisect", "pin", remedy.directml, *sources, *places.own_setup()])]


def _next_command(both: BeforeAndAfter, bed: Testbed, given: RunOptions) -> str | None:
    """Return the command to try after no cure. `given` is as typed, and may name a run folder."""
    assert given.model
    after = both.after
    if both.ran_out_of_time:
        return given.command_line("fix")
    if both.good_size:
        return None
    if after.other_size:  # A session that fixes the sizes never meets the other one.
        sizes = free_sizes(bed.model_case.model, bed.inputs.sets[0])
        return (
            replace(given, session=given.session.fixing(sizes)).command_line("fix")
            if sizes
            else None
        )
    if after.judgement.undecided:
        known = [change for change in after.draft.changes if is_catalogued(change.rule.fault)]
        return f"{given.command_line('fix')} --no-proof" if known else None
    if not after.judgement.verdict.is_failure:
        return "dmlbisect doctor" if _report_of(after).stage != "done" else None
    if given.model.is_dir():
        return command_line(["dmlbisect", "report", str(given.model)])
    again = replace(given, dml=None, fault=after.judgement.verdict)
    if given.ort and after.setup.runtime < history.LAST_DIRECTML_WHEEL:
        # The DLLs have been tried under this runtime, and the later runtimes have not.
        by_runtime = replace(again, ort=None, axis=axis_named("ort"), searches=True)
        if not by_runtime.problem():
            return by_runtime.command_line()
    return None if both.has_tried_dlls else again.command_line()
