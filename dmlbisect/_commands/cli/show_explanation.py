"""Prints what `explain` found."""

import textwrap
from dataclasses import asdict, replace
from pathlib import Path

import click

from ..._application.session_file import session_file_of
from ..._env.places import Places
from ..._formats.verdict import Verdict
from ..._report import explained
from ..._report.lines import lines_for
from ..._report.result import is_fixable
from ..._search.axes import DEFAULT_AXIS, axis_named
from ..._search.options import RunOptions
from ..._trial.log.explanation import ExplanationRecord, Workaround
from ..._trial.log.folder import SMALL_INPUTS, SMALL_MODEL, RunFolder
from ..._util.text import command_line, flag_words, shortened, size
from .show import print_json
from .terminal import say, table

_MOST_NODES = 30


def explanation(
    folder: RunFolder, found: ExplanationRecord, cache: Path | None, as_json: bool
) -> None:
    next_command = _next(folder, found, cache)
    model, inputs = folder.path / SMALL_MODEL, folder.path / SMALL_INPUTS
    answer = folder.answer()
    theirs = Path(answer.reference.model)
    setup = (answer.theirs or answer.trials[0]).setup

    def file_of(workaround: Workaround) -> Path:
        return folder.path / workaround.model if workaround.model else theirs

    def lines(workaround: Workaround) -> dict[str, str]:
        each = lines_for(
            workaround.session_over(setup),
            workaround.adapter,
            file_of(workaround).name,
            setup.onnxruntime,
        )
        return each if workaround.works else {}

    if as_json:
        print_json(
            guilty_nodes=[asdict(node) for node in found.guilty],
            proven=found.proven,
            sites=[[*map(explained.label, site)] for site in found.sites],
            other_faults=[[*map(explained.label, site)] for site in found.others],
            needs=found.needs,
            rest=found.rest,
            second_opinion=found.opinion or None,
            newest_runtime=found.newest_runtime,
            next_command=next_command,
            model=str(model),
            inputs=str(inputs),
            nodes_before=found.nodes_before,
            nodes_after=len(found.guilty) + found.stand_ins,
            user_data=found.small.user_data,
            confirmed=bool(found.small.outputs),
            ending=found.ending,
            candidates=found.candidates,
            shrink_seconds=found.shrink_seconds,
            workarounds=[
                {key: getattr(w, key) for key in ("name", "works", "reason", "seconds", "slowdown")}
                | {"model": str(file_of(w)), "lines": lines(w)}
                for w in found.workarounds
            ],
        )
        return
    first, *rest = explained.summary(found)
    say(f"\n{first}", bold=True)
    click.echo(f"Next: {next_command}")
    click.echo(f"Small model: {model} ({size(model.stat().st_size)})\nInputs: {inputs}\n")
    names = [(node.op_type, explained.label(node)) for node in found.guilty[:_MOST_NODES]]
    table(("Operator", "Guilty node"), [[shortened(text, 200) for text in row] for row in names])
    if len(found.sites) > 1:
        click.echo(f"\nThe {len(found.sites)} places with this pattern:")
        for site in found.sites[:_MOST_NODES]:
            click.echo(f"  {shortened(explained.site_label(site), 300)}")
        if found.sites[_MOST_NODES:]:
            click.echo("  --json lists the rest.")
    say("\n".join(["", *rest]))
    if found.workarounds:
        click.echo(f"\nOn the whole model, under {found.tried_on}:")
        rows = [(w.name, explained.outcome(w), explained.detail(w)) for w in found.workarounds]
        table(("Workaround", "Result", "Cost or reason"), rows)
    for workaround in found.workarounds:
        if workaround.model:
            click.echo(f"\nThe rewritten model: {file_of(workaround)}")
        for language, code in lines(workaround).items():
            if _language_of(theirs) in (None, language):
                click.echo(f"\n{language}, for {workaround.name}:\n{textwrap.indent(code, '    ')}")


def _language_of(model: Path) -> str | None:
    about = session_file_of(model)
    return about.recorded.language if about and about.recorded else None


def _next(folder: RunFolder, found: ExplanationRecord, cache: Path | None) -> str:
    """Suggest `fix`, or a run of the small model if an older runtime can't run the user's."""
    answer = folder.answer()
    result, gpu = answer.result, answer.setup.adapter.index
    if (result.axis, result.conclusion, found.ending) != (DEFAULT_AXIS, "inconclusive", "minimal"):
        if folder.cure() or not is_fixable(Verdict(result.fault), answer.asked.command):
            return command_line(["dmlbisect", "report", str(folder.path)])
        return command_line(
            ["dmlbisect", "fix", str(folder.path), *flag_words([("--cache", cache)])]
        )
    inputs, places = (str(folder.path / SMALL_INPUTS),), Places(answer.asked.sources, cache=cache)
    options = RunOptions(folder.path / SMALL_MODEL, inputs, places, axis_named(DEFAULT_AXIS))
    options = replace(options, session=replace(answer.setup.own, free_dims=()))
    return replace(
        options, fault=Verdict(result.fault), adapter=str(gpu) if gpu else None
    ).command_line()
