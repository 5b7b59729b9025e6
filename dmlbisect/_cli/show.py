"""Prints each command's result."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import click

from .._core.text import size
from .._core.version import Version
from .._report.result import Check, Result, Trial
from .._report.trials import error_size, tally
from .._run.doctor import Item
from .._run.inventory import Contents, Listed
from .terminal import table


def result(found: Result, as_json: bool) -> None:
    if as_json:
        click.echo(found.to_json())
        return
    for runtime in dict.fromkeys(trial.onnxruntime for trial in found.trials):
        click.echo(f"\nonnxruntime {runtime} on {found.adapter}")
        _releases([trial for trial in found.trials if trial.onnxruntime == runtime])
    click.secho(f"\n{found.headline}", bold=True)
    _notes(found.notes)
    click.echo(f"\nRun folder: {found.run_dir}\nNext: {found.next_command}")


def check(found: Check, as_json: bool) -> None:
    trial = found.trial
    if as_json:
        _json(**asdict(trial), notes=found.notes)
        return
    click.secho(
        f"DirectML {trial.value} with onnxruntime {trial.onnxruntime}: {trial.verdict}", bold=True
    )
    if trial.reason:
        click.echo(f"Reason: {trial.reason}")
    if trial.dll_path:
        click.echo(f"Loaded: {trial.dll_version}, SHA-256 {trial.dll_sha256}, {trial.dll_path}")
        click.echo(f"Adapter: {trial.adapter}, driver {trial.driver}")
        click.echo(f"Nodes: {trial.provider_nodes} on DirectML, {trial.cpu_nodes} on the CPU")
        click.echo(f"Largest error: {error_size(trial.max_abs_error)}")
    _notes(found.notes)


def versions(releases: Sequence[Listed], as_json: bool) -> None:
    if as_json:
        _json(versions=[asdict(release) for release in releases])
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


def doctor(items: Sequence[Item], ready: bool, as_json: bool) -> None:
    if as_json:
        _json(ready=ready, checks=[asdict(item) for item in items])
        return
    table(("Check", "State", "Detail"), [(item.name, item.state, item.detail) for item in items])
    click.echo("\nReady. Next: dmlbisect demo" if ready else "\nNot ready: see what is blocked.")


def cache(contents: Contents, as_json: bool) -> None:
    if as_json:
        _json(**asdict(contents))
        return
    host = f", of which {size(contents.host_bytes)} is the host" if contents.host_bytes else ""
    click.echo(f"Cache: {contents.path}\nSize: {size(contents.bytes)}{host}")
    click.echo(f"DirectML: {', '.join(contents.directml) or 'none'}")
    click.echo(f"onnxruntime: {', '.join(contents.onnxruntime) or 'none'}")


def _releases(trials: Sequence[Trial]) -> None:
    rows = []
    values = dict.fromkeys(trial.value for trial in trials)
    for value in sorted(values, key=lambda text: Version.find(text) or Version(())):
        own = [trial for trial in trials if trial.value == value]
        worst = max(own, key=lambda trial: (trial.max_abs_error or 0, bool(trial.reason)))
        verdicts = ", ".join(v + (f" x{n}" if n > 1 else "") for v, n in tally(own).items())
        rows.append((value, verdicts, error_size(worst.max_abs_error), worst.reason))
    table(("DirectML", "Verdict", "Max error", "Reason"), rows)


def _notes(notes: Sequence[str]) -> None:
    for note in notes:
        click.echo(f"- {note}")


def _json(**fields: Any) -> None:
    click.echo(json.dumps({"format": 1, **fields}, indent=2, allow_nan=False))
