"""Renders a report as GitHub's Markdown, and as a link to a filled-in issue form."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from ..._util.text import shortened
from .blocks import Block, Code, Drawing, Field, Heading, Issue, Points, Table, Text

_FORM = "https://github.com/microsoft/onnxruntime/issues/new"
_LONGEST_BODY = 65_000  # GitHub takes 65,536 characters
_LONGEST_LINK = 6000  # GitHub takes URLs of 8191 bytes, and its sign-in redirect adds some
# Any other word could be markup, a mention, an issue's number, an emoji or a link.
_PLAIN = re.compile(
    r"(?!.*(www\.|gh-\d|://|:.+:|\][(\[:]))"
    r"([^\W_]|(?<=[^\W_])_(?=[^\W_])|[-+.,;:%/='\"()?\[\]])*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class _Caps:
    rows: int
    columns: int
    characters: int


_CAPS = (_Caps(100, 30, 3000), _Caps(40, 12, 600), _Caps(30, 6, 200), _Caps(6, 5, 60))


def render(issue: Issue) -> str:
    for caps in _CAPS:
        parts = [f"# {_inline(issue.title, 250)}"]
        for label, blocks in _sections(issue):
            parts += [f"### {label}", _blocks(blocks, caps)]
        text = "\n\n".join(parts) + "\n"
        if len(text.encode("utf-16")) // 2 <= _LONGEST_BODY:
            break
    return text


def _sections(issue: Issue) -> Iterator[tuple[str, Sequence[Block]]]:
    """The way to reproduce the fault comes right after the finding, and before the evidence."""
    description, *others = issue.fields
    finding = [Text(text) for text in (issue.finding, issue.cure) if text]
    if not others:
        yield description.label, [*finding, *description.blocks]
        return
    yield from ((description.label, finding), (others[0].label, others[0].blocks))
    yield "Details", description.blocks
    yield from ((field.label, field.blocks) for field in others[1:])


def link(issue: Issue) -> str:
    """Return a link to the issue form, filled in except for the long description in report.md."""
    description, *others = issue.fields
    for characters in (600, 200, 30):
        query = {"template": "08-general.yml", "title": issue.title}
        query[description.id] = _inline(issue.finding, characters)
        query |= {field.id: _blocks(field.blocks, _Caps(0, 0, characters)) for field in others}
        url = f"{_FORM}?{urlencode(query, quote_via=quote)}"
        if len(url) <= _LONGEST_LINK:
            break
    return url


def text_of(field: Field) -> str:
    return _blocks(field.blocks, _CAPS[0])


def _blocks(blocks: Sequence[Block], caps: _Caps) -> str:
    return "\n\n".join(_block(block, caps) for block in blocks)


def _block(block: Block, caps: _Caps) -> str:
    match block:
        case Heading(text):
            return f"#### {text}"
        case Text(text):
            return _inline(text, max(caps.characters, 600) if caps.rows else caps.characters)
        case Points(lines):
            shown = [f"- {_inline(line, caps.characters)}" for line in lines[: caps.rows]]
            return "\n".join(shown) + _left_out(len(lines) - caps.rows, "lines")
        case Table(header, rows):
            table = [_row(row, caps) for row in (header, *rows[: caps.rows])]
            table.insert(1, "|" + " --- |" * len(header[: caps.columns]))
            left = _left_out(len(rows) - caps.rows, "rows")
            return "\n".join(table) + left + _left_out(len(header) - caps.columns, "columns")
        case Drawing(boxes):
            nodes = [f'  n{n}["{box.text}"]' for n, box in enumerate(boxes)]
            arrows = [f"  n{a} --> n{n}" for n, box in enumerate(boxes) for a in box.after]
            return "\n".join(["```mermaid", "flowchart TD", *nodes, *arrows, "```"])
        case Code(text):
            most = 10 * caps.characters
            text = text if len(text) <= most else f"{text[:most]}\n(The rest is left out.)"
            fence = "`" * max(3, _longest_backticks(text) + 1)
            return f"{fence}\n{text}\n{fence}"


def _row(cells: Sequence[str], caps: _Caps) -> str:
    shown = (_inline(cell, min(caps.characters, 400)) for cell in cells[: caps.columns])
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in shown) + " |"


def _left_out(count: int, what: str) -> str:
    return f"\n\n{count} more {what} are left out here." if count > 0 else ""


def _inline(text: str, limit: int) -> str:
    """Shorten the text, and put words that GitHub could take for markup into code spans."""
    runs: list[tuple[bool, list[str]]] = []
    for word in shortened(text, limit).split(" "):
        plain = bool(_PLAIN.fullmatch(word))
        if not runs or runs[-1][0] != plain:
            runs.append((plain, []))
        runs[-1][1].append(word)
    return " ".join(" ".join(words) if plain else _span(" ".join(words)) for plain, words in runs)


def _span(text: str) -> str:
    ticks, pad = "`" * (_longest_backticks(text) + 1), (" " if "`" in text else "")
    return f"{ticks}{pad}{text}{pad}{ticks}"


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
