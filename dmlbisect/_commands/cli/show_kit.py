"""Prints what a kit holds, and what the results of kits add up to."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from ..._util import listed_briefly
from ..._util.text import size
from .show import notes, print_json
from .terminal import say

if TYPE_CHECKING:
    from ..._kit.merged import KitReport
    from ..._kit.pack import Packed


def packed(kit: "Packed", as_json: bool) -> None:
    if as_json:
        print_json(**asdict(kit))
        return
    say(f"\nWritten: {kit.zip} ({size(kit.bytes)}). It holds:", bold=True)
    notes(kit.contents)
    say("\n".join(["", *kit.notes]))
    if kit.inside:
        say(
            "\nUnpack it into a folder inside your application's, and call its helper: docs/kit.md."
        )
        return
    say(
        "\nThe customer unpacks it, double-clicks check.cmd, and sends back dmlbisect-result.zip. "
        "Give that file to `dmlbisect report`, and to `dmlbisect fix` as --from."
    )


def report(found: "KitReport", as_json: bool) -> None:
    if as_json:
        print_json(**asdict(found))
        return
    say(found.headline, bold=True)
    click.echo(f"To paste:        {found.markdown}\nFor you:         {found.html}")
    click.echo(f"For the program: {found.policy}")
    for issue in found.issues[1:]:
        click.echo(f"Another fault:   {issue}")
    if files := listed_briefly(found.with_cure):
        say(f"\nFor a cured model, give `dmlbisect fix` one of these as --from: {files}")
    if found.link:
        click.echo(f"\nA filled-in issue form, to paste report.md into:\n{found.link}")
