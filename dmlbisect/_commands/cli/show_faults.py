"""Prints what `scan` found, and the catalogue."""

import json
from collections.abc import Sequence

import click

from ..._faults import released
from ..._faults.fault import OWNERS, KnownFault
from ..._formats.scan import UNKNOWN_SHAPE, KnownMatch, OnCpu, ScanResult
from ..._util import counted, listed_briefly
from ..._util.text import shortened

_MOST_COMMANDS = 10


def scan(found: ScanResult, as_json: bool) -> None:
    if as_json:
        click.echo(found.to_json())
        return
    click.secho(found.headline, bold=True)
    cures = [command for command in found.next_commands if command.split()[1] == "fix"]
    for command in cures[:_MOST_COMMANDS] or found.next_commands[:1]:
        click.echo(f"Next: {command}")
    for unread in found.unreadable:
        click.echo(f"Not scanned: {unread.why}")
    names = [each.model for each in found.findings] + [each.model for each in found.on_cpu]
    if names:
        click.echo()
    for model in dict.fromkeys(names):
        click.secho(model, bold=True)
        own = [each for each in found.findings if each.model == model]
        for each in (each for each in own if each.only_if != UNKNOWN_SHAPE):
            _finding(each)
        if vague := [each for each in own if each.only_if == UNKNOWN_SHAPE]:
            nodes = counted(len({node for each in vague for node in each.nodes}), "node")
            click.echo(
                f"  The shapes at {nodes} can't be inferred, so a scan can't rule out "
                f"{listed_briefly([each.fault for each in vague], 3)} there.\n"
            )
        for left in (each for each in found.on_cpu if each.model == model):
            _on_cpu(left)


def _on_cpu(left: OnCpu) -> None:
    click.secho(f"  {left.operator}: left on the CPU", fg="yellow")
    click.echo(f"    {left.why}{' fix brings it back.' if left.fixable else ''}")
    click.echo(f"    At {counted(len(left.nodes), 'node')}: {_names(left.nodes)}\n")


def _names(nodes: Sequence[str]) -> str:
    return listed_briefly([shortened(name, 120) for name in nodes], 3)


def _finding(found: KnownMatch) -> None:
    odds = "certain" if found.certain else f"only if {found.only_if}"
    click.secho(f"  {found.fault}: {found.effect}, {odds}", fg="red" if found.certain else "yellow")
    cure = (
        "fix cures it." if found.fixable else "fix has no rewrite for it, and tries other setups."
    )
    click.echo(f"    {found.why}\n    {OWNERS[found.owner]}")
    click.echo(f"    At {counted(len(found.nodes), 'node')}: {_names(found.nodes)}")
    click.echo(f"    On {found.releases}. {cure}\n")


def catalogue(faults: Sequence[KnownFault], as_json: bool) -> None:
    """No fault of a model stands for the one of programs."""
    if as_json:
        entries = [fault.facts() for fault in faults]
        more = {} if len(faults) == 1 else {"of_programs": [released.FACTS]}
        click.echo(json.dumps({"format": 1, "faults": entries, **more}, indent=2))
    elif not faults:
        click.secho(f"{released.ID}: {released.SENTENCE}\n", bold=True)
        click.echo(f"Cure: {released.CURE}\nTo try a model for it, give `check` --released.")
    elif faults[1:]:
        width = max(len(fault.id) for fault in faults)
        for fault in faults:
            owner = fault.ownership[0]
            click.echo(f"{fault.id:{width}}  {fault.effect:5}  {owner:11}  {fault.sentence}")
        click.echo(f"{released.ID:{width}}  crash  onnxruntime  {released.SENTENCE}")
        click.echo(f"\n{len(faults)} faults of models, and one of programs.")
        click.echo(f"For all about one: dmlbisect faults {faults[0].id}")
    else:
        click.secho(f"{faults[0].id}: {faults[0].sentence}\n", bold=True)
        for heading, words in faults[0].described():
            click.echo(f"{heading}: {words}")
        click.echo(f"\nA sample, in ONNX's text form:\n{faults[0].sample.whole_text}")
        click.echo(f"\nTo see whether it shows on your GPU: dmlbisect selftest {faults[0].id}")
