"""Prints each command's result."""

import json
import textwrap
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..._formats.result import Check, Result, Trial
from ..._report.write import Written
from ..._search.axes import axis_named
from ..._search.axis import Axis
from ..._search.trials import error_size, in_release_order, reason_after, verdict_summary
from ..._util import counted, listed_briefly
from ..._util.text import shortened, size
from .terminal import say, table

if TYPE_CHECKING:  # Each command loads only its own modules.
    from ..doctor import Item
    from ..inventory import Contents, Listed
    from ..pin.make import Pinned
    from ..pin.upkeep import Status
    from ..selftest import StepResult

_LANGUAGES = {"PyInstaller": "Python", "pip": "Python"}
_PURPOSES = {
    "explain": "For the guilty nodes, and a small model to share",
    "fix": "For a model that is right on your DLL",
    "pin": "To keep the model as it is, and change the DLL",
}


def result(found: Result, as_json: bool) -> None:
    if as_json:
        click.echo(found.to_json())
        return
    say(f"\n{found.headline}", bold=True)
    commands(found.next_command, found.other_commands)
    click.echo(f"Run folder, with report.html, report.md and report.zip: {found.run_dir}")
    axis, shown = axis_named(found.axis), list[Trial]()
    for under in dict.fromkeys(trial.under for trial in found.trials):
        click.echo(f"\n{under}" + ("" if axis.varies_gpu else f" on {found.adapter}"))
        _values([trial for trial in found.trials if trial.under == under], axis, shown)
    click.echo()
    notes(found.notes)


def commands(first: str, others: Sequence[str]) -> None:
    click.echo(f"Next: {first}")
    for command in others:
        click.echo(f"{_PURPOSES[command.split()[1]]}: {command}")


def check(found: Check, as_json: bool) -> None:
    trial = found.trial
    if as_json:
        on_cpu = [asdict(each) for each in found.on_cpu]
        print_json(
            **asdict(trial), notes=found.notes, next_command=found.next_command, on_cpu=on_cpu
        )
        return
    but = f", but {about_the_cpu(found)}" if found.on_cpu and trial.verdict == "good" else ""
    say(f"{found.heading} {trial.value} with {trial.under}: {trial.verdict}{but}", bold=True)
    if trial.reason:
        say(f"Reason: {trial.reason}")
    if found.next_command:
        click.echo(f"Next: {found.next_command}")
    if trial.dll_path:
        click.echo(f"Loaded: {trial.dll_version}, SHA-256 {trial.dll_sha256}, {trial.dll_path}")
        if trial.runtime_path:
            click.echo(f"Runtime: SHA-256 {trial.runtime_sha256}, {trial.runtime_path}")
        click.echo(f"Adapter: {trial.adapter}, driver {trial.driver}")
    if trial.provider_nodes:
        click.echo(f"Nodes: {trial.provider_nodes} on the provider, {trial.cpu_nodes} on the CPU")
        if trial.copies:
            click.echo(f"Copies in between: {trial.copies}")
        click.echo(f"Largest error: {error_size(trial.max_abs_error)}")
    notes(found.notes)


def about_the_cpu(found: Check) -> str:
    count = counted(sum(len(each.nodes) for each in found.on_cpu), "node")
    operators = listed_briefly([*dict.fromkeys(each.operator for each in found.on_cpu)], 3)
    return f"real work ran on the CPU, at {count} ({operators})"


def report(written: Written, as_json: bool) -> None:
    if as_json:
        print_json(**asdict(written))
        return
    if written.includes_model:
        shared = "The model, its inputs, and values and pictures of its outputs are in the zip."
    elif written.includes_values:
        shared = "The model and its inputs are too large for the zip, and are left out. Values and "
        shared += "pictures of its outputs are in it."
    else:
        shared = "None of your weights, inputs or outputs are in report.md or the zip. For that, "
        shared += "give --include-model."
    click.echo(f"To paste:  {written.markdown}")
    click.echo(f"To attach: {written.zip} ({shortened(', '.join(written.contents), 2000)})")
    if written.sounds:
        click.echo(f"To hear:   {', '.join(written.sounds)}")
    click.echo(f"For you:   {written.html}, which shows your outputs\n\n{shared}")
    click.echo(f"\nA filled-in issue form, to paste report.md into:\n{written.link}")
    click.echo("In its dropdowns, pick: " + "; ".join(map(": ".join, written.choices.items())))


def pinned(pin: "Pinned", as_json: bool) -> None:
    if as_json:
        print_json(**asdict(pin))
        return
    click.secho(f"Pinned DirectML {pin.version}, {pin.why}.", bold=True)
    click.echo(f"DLL: {pin.dll}\nPin file, to commit: {pin.pin_file}")
    if proof := pin.proof:
        what = "it loads, and the model is good" if proof.model_sha256 else "it loads"
        if proof.other_models_sha256:
            what = f"it loads, and all {len(proof.other_models_sha256) + 1} models are good"
        setup = f"onnxruntime {proof.onnxruntime} on {proof.adapter}, driver {proof.driver}"
        click.echo(f"Proof: {what}, with {setup}")
    notes(pin.notes)
    for name, lines in pin.recipes.items():
        if pin.language in (None, _LANGUAGES.get(name, name)):
            click.echo(f"\nFor {name}:\n{textwrap.indent(lines, '  ')}")


def status(found: "Status", as_json: bool) -> None:
    if as_json:
        print_json(**asdict(found))
    else:
        click.echo(found.message)


def versions(releases: Sequence["Listed"], as_json: bool) -> None:
    if as_json:
        print_json(versions=[asdict(release) for release in releases])
        return
    rows = [
        (
            r.version + ("" if r.listed else " (unlisted)"),
            r.published or "-",
            "yes" if r.cached else "no",
            ", ".join(r.sources),
        )
        for r in releases
    ]
    table(("DirectML", "Published", "Cached", "Source"), rows)


def doctor(items: Sequence["Item"], ready: bool, as_json: bool) -> None:
    if as_json:
        print_json(ready=ready, checks=[asdict(item) for item in items])
        return
    say(
        "Ready. Next: dmlbisect demo\n" if ready else "Not ready: see what is blocked.\n", bold=True
    )
    table(("Check", "State", "Detail"), [(item.name, item.state, item.detail) for item in items])


def selftest(outcomes: Sequence["StepResult"], file: Path, as_json: bool) -> None:
    if as_json:
        click.echo(file.read_text("utf-8"))
        return
    rows = [(o.name, "ok" if o.as_expected else "differs", o.said) for o in outcomes]
    table(("Step", "Result", "Answer"), rows)
    if samples := [outcome for outcome in outcomes if "verdict" in outcome.expected]:
        shown = sum(outcome.as_expected for outcome in samples)
        click.echo(f"\nKnown faults that show here as in the catalogue: {shown} of {len(samples)}.")
    click.echo(f"\nPlease send us {file}, whatever it says. It holds your GPUs and drivers,")
    click.echo("and no name, path or file of yours.")


def cache(contents: "Contents", as_json: bool) -> None:
    if as_json:
        print_json(**asdict(contents))
        return
    host = f", of which {size(contents.host_bytes)} is the host" if contents.host_bytes else ""
    click.echo(f"Cache: {contents.path}\nSize: {size(contents.bytes)}{host}")
    click.echo(f"DirectML: {', '.join(contents.directml) or 'none'}")
    click.echo(f"onnxruntime: {', '.join(contents.onnxruntime) or 'none'}")


def _values(trials: Sequence[Trial], axis: Axis, shown: list[Trial]) -> None:
    rows = []
    for value in in_release_order(trial.value for trial in trials):
        own = [trial for trial in trials if trial.value == value]
        worst = max(own, key=lambda trial: (trial.max_abs_error or 0, bool(trial.reason)))
        size = error_size(worst.max_abs_error)
        rows.append(
            (axis.label(worst), verdict_summary(own), size, reason_after(worst, shown, axis))
        )
        shown.append(worst)
    table((axis.title, "Verdict", "Max error", "Reason"), rows)


def notes(lines: Sequence[str]) -> None:
    for note in lines:
        say(f"- {note}", indent="  ")


def print_json(**fields: Any) -> None:
    click.echo(json.dumps({"format": 1, **fields}, indent=2, allow_nan=False))
