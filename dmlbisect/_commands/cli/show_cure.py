"""Prints what `fix` did."""

import textwrap

import click

from ..._formats.cure import FixResult
from ..._util import counted, listed, listed_briefly
from ..._util.text import shortened
from .show import notes
from .terminal import say


def cure(found: FixResult, as_json: bool) -> None:
    if as_json:
        click.echo(found.to_json())
        return
    say(f"\n{found.headline}", bold=True)
    for condition in found.conditions:
        click.echo(f"It is equal only where {condition}.")
    if found.next_command:
        click.echo(f"Next: {found.next_command}")
    blocks = {"First run": "\n".join(found.install)} if found.install else {}
    lines = {name: code for name, code in found.lines.items() if found.language in (None, name)}
    for heading, code in (blocks | lines).items():
        click.echo(f"\n{heading}:\n{textwrap.indent(code, '    ')}")
    for change in found.changes:
        say(f"\n{change.fault}: {change.why}")
        click.echo(f"  At {counted(len(change.nodes), 'node')}, {change.rewrite}.")
        click.echo(f"  {_names(change.nodes)}")
    for left in found.remaining:
        nodes = f"\n  {_names(left.nodes)}" if left.nodes else ""
        click.echo(f"\nNot cured, {left.fault}: {left.why}{nodes}")
    if found.changes:
        click.echo(f"\nWritten: {found.model}")
        click.echo(f"Equal to the original on the CPU with {listed(found.equal_on)}.")
    if found.cured and found.verdict and not found.gpu and (found.changes or found.session):
        loaded = f"DirectML {found.directml}, SHA-256 {found.dll_sha256}" if found.directml else ""
        click.echo(f"Good in a fresh process{loaded and ', with '}{loaded}.")
        if found.second_size:
            click.echo(f"Good at a second size too, {found.second_size}.")
        click.echo(f"Nodes on the CPU: {_pair(found.cpu_nodes_before, found.cpu_nodes_after)}.")
        if found.copies_before or found.copies_after:
            click.echo(f"Copies in between: {_pair(found.copies_before, found.copies_after)}.")
        if found.seconds_after is not None:
            times = map(_duration, (found.seconds_before, found.seconds_after))
            click.echo(f"One run: {_pair(*times)}.")
    notes(found.notes)


def briefly(name: str, found: FixResult, *, is_applied: bool) -> None:
    """Print a cure that is only a file, and has its proof in the program."""
    click.echo(f"\n{name}:" if is_applied else f"\n{name}, written as {found.model}:")
    for change in found.changes:
        say(f"  {change.fault}: {change.why}", indent="    ")
        click.echo(f"    At {counted(len(change.nodes), 'node')}, {change.rewrite}.")
    for condition in found.conditions:
        click.echo(f"  It is equal to the original only where {condition}.")


def _duration(seconds: float | None) -> object:
    return seconds and (f"{seconds * 1000:.3g} ms" if seconds < 0.999 else f"{seconds:.1f} s")


def _names(nodes: tuple[str, ...]) -> str:
    return listed_briefly([shortened(name, 120) for name in nodes])


def _pair(before: object, after: object) -> str:
    return (
        f"{after}; the original does not run" if before is None else f"{before} before, {after} now"
    )
