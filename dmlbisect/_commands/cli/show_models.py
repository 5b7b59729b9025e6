"""Prints the results of run, check and fix: in full for one file, and as a table for a list."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from ..._formats.application import Application
from ..._formats.cure import FixResult
from ..._formats.result import Check
from ..._report.several import Overview, matrices
from ..._search.members import Member
from ..._search.trials import error_size
from ..._util import counted, listed_briefly
from ..check import Checked
from ..run import Runs
from . import show, show_cure
from .terminal import say, table

if TYPE_CHECKING:  # `run` and `check` have no need to load this.
    from ..program.originals import Undone

Fixed = Sequence[tuple[Member, FixResult | None]]


def run(runs: Runs, as_json: bool) -> None:
    if not (found := runs.overall):
        show.result(runs.results[""], as_json)
        return
    if as_json:
        click.echo(found.to_json())
        return
    say(f"\n{found.record.headline}", bold=True)
    show.commands(found.commands[0], found.commands[1:])
    click.echo(f"Run folder, with report.html and each model's own run: {found.run_dir}\n")
    for entry in found.record.entries:
        result = found.results.get(entry.name)
        say(f"{entry.name}: {result.headline if result else entry.error}", indent="  ")
        unsettled = result and result.fixed_dims_verdict not in (None, "good")
        if result and (unsettled or result.conclusion == "inconclusive"):
            click.echo(f"  For this one: {result.next_command}")
    for issue in found.overview.issues:
        click.echo(f"An issue for {listed_briefly(issue.models)}: {issue.reports.markdown}")
    for heading, matrix in matrices(found.results):
        click.echo(f"\n{heading}")
        table(matrix.header, matrix.rows)
    click.echo()
    each = found.results.items()  # A model's next axes are left to its own result.
    _notes({name: [n for n in r.notes if ": dmlbisect run " not in n] for name, r in each})


def _reason(found: Check) -> str:
    return found.trial.reason or (show.about_the_cpu(found) if found.on_cpu else "")


def check(found: Checked, as_json: bool, application: Application | None = None) -> None:
    if not application and (only := found[0][1]) and not found[0][0].name:
        show.check(only, as_json)
        return
    trials = [each.trial for _, each in found if each]
    good = [trial for trial in trials if trial.verdict == "good"]
    if as_json:
        models = [
            {"model": str(member.typed.model), "name": member.name, "error": member.error or None}
            | ({**asdict(each.trial), "notes": each.notes} if each else {"verdict": "untestable"})
            | {"next_command": each and each.next_command}
            | {"on_cpu": [asdict(left) for left in each.on_cpu] if each else []}
            for member, each in found
        ]
        recommended = good[0].value if good and len(good) == len(found) else None
        show.print_json(models=models, recommended=recommended, **_as_field(application))
        return
    if application:
        say(f"\n{application.headline}", bold=True)
    if not found:
        return
    setups = dict.fromkeys(
        f"{c.heading} {c.trial.value} with {c.trial.under}" for _, c in found if c
    )
    on = f" on {listed_briefly([*setups])}" if setups else ""
    click.secho(f"{len(good)} of {counted(len(found), 'model')} good{on}.", bold=True)
    steps = [application] if application else [each for _, each in found if each]
    for command in dict.fromkeys(each.next_command for each in steps if each.next_command):
        click.echo(f"Next: {command}")
    rows = [
        (member.name, c.trial.verdict, error_size(c.trial.max_abs_error), _reason(c))
        if c
        else (member.name, "not run", "-", member.error)
        for member, c in found
    ]
    click.echo()
    table(("Model", "Verdict", "Max error", "Reason"), rows)
    click.echo()
    for line in dict.fromkeys(
        f"{t.dll_version}, SHA-256 {t.dll_sha256}" for t in trials if t.dll_path
    ):
        click.echo(f"Loaded: {line}")
    _notes({member.name: each.notes for member, each in found if each})


def fix(found: Fixed, as_json: bool, application: Application | None = None) -> None:
    if not application and (only := found[0][1]) and not found[0][0].name:
        show_cure.cure(only, as_json)
        return
    cured = sum(bool(result and result.cured) for _, result in found)
    if as_json:
        failed = {"cured": False, "model": None}
        models = [
            {
                "original": str(member.typed.model),
                "name": member.name,
                "error": member.error or None,
            }
            | (asdict(result) if result else failed)
            for member, result in found
        ]
        is_cured = application.works if application else cured == len(found)
        show.print_json(cured=is_cured, models=models, **_as_field(application))
        return
    if application:
        _cured_program(found, application)
        return
    rows = []
    for member, result in found:
        state = "not run" if not result else "good" if result.cured else "not cured"
        state = "not proved" if result and result.cured and not result.verdict else state
        load = str(result.model or member.typed.model) if result and result.cured else member.error
        more = ", with the settings below" if result and result.session else ""
        rows.append((member.name, state, load + more))
    click.echo()
    table(("Model", "Now", "To load"), rows)
    for member, result in sorted(found, key=lambda pair: not (pair[1] and pair[1].session)):
        if result:
            click.echo(f"\n== {member.typed.model}", nl=False)
            show_cure.cure(result, as_json=False)


def _cured_program(found: Fixed, application: Application) -> None:
    """The answer comes first. A model that needed nothing takes no more than its name."""
    say(f"\n{application.headline}", bold=True)
    if application.next_command:
        click.echo(f"Next: {application.next_command}")
    untouched = [m.name for m, r in found if r and r.cured and not (r.model or r.session)]
    for member, result in (pair for pair in found if pair[0].name not in untouched):
        if result and result.cured and not result.session:
            show_cure.briefly(member.name, result, is_applied=bool(application.applied))
        elif result:
            click.echo(f"\n== {member.name}", nl=False)
            show_cure.cure(result, as_json=False)
        else:
            say(f"\n{member.name}: {member.error}")
    if untouched and len(untouched) < len(found):
        say(f"\nGood as it is: {listed_briefly(untouched)}.")


def undone(found: "Undone", as_json: bool) -> None:
    if as_json:
        show.print_json(**asdict(found))
        return
    for file in found.restored:
        click.echo(f"Put back: {file}")
    if not (found.restored or found.notes):
        click.echo("`fix --apply` has changed nothing under that folder.")
    show.notes(found.notes)


def _as_field(application: Application | None) -> dict[str, object]:
    return {"application": asdict(application)} if application else {}


def report(found: Overview, as_json: bool) -> None:
    if as_json:
        issues = [{"models": issue.models, **asdict(issue.reports)} for issue in found.issues]
        show.print_json(markdown=found.markdown, html=found.html, issues=issues)
        return
    click.echo(f"The matrix of all models: {found.html}, and {found.markdown}")
    for issue in found.issues:
        click.secho(f"\nThe fault of {listed_briefly(issue.models)}", bold=True)
        show.report(issue.reports, as_json=False)


def _notes(notes: Mapping[str, Sequence[str]]) -> None:
    """Print each note once, after the names of its models unless it holds for all."""
    owners: dict[str, list[str]] = {}
    for name, note in ((name, note) for name, own in notes.items() for note in dict.fromkeys(own)):
        owners.setdefault(note, []).append(name)
    show.notes([f"{listed_briefly(who)}: {n}" for n, who in owners.items() if who != [*notes]])
    show.notes([note for note, who in owners.items() if who == [*notes]])
