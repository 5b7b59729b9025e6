"""What `explain` adds to a report."""

import re
from collections.abc import Iterator
from pathlib import Path

from ..._model import weights
from ..._trial.log.explanation import ExplanationRecord
from ..._trial.log.folder import REWRITTEN, SMALL_INPUTS, SMALL_MODEL
from ..._util import files
from .. import explained
from ..lines import lines_for
from ..run import MODEL_NAME, ReportedRun
from . import tables
from .blocks import Block, Box, Code, Drawing, Heading, Points, Table, Text

_MOST_DRAWN = 12
_LARGEST_SMALL = 5_000_000


def small_files(run: ReportedRun, *, with_user_data: bool) -> list[Path]:
    """Return the small model and its inputs, if they are confirmed, unchanged and fit to share."""
    if not run.explanation:
        return []
    small = run.explanation.small
    model, inputs = paths = [run.folder.path / name for name in (SMALL_MODEL, SMALL_INPUTS)]
    whole = files.holds(model, small.model_sha256) and files.holds(inputs, small.inputs_sha256)
    if not (whole and small.outputs) or model.with_name(weights.NAME).exists():
        return []
    fits = sum(path.stat().st_size for path in paths) <= _LARGEST_SMALL
    return paths if fits and (with_user_data or not small.user_data) else []


def blocks(run: ReportedRun) -> Iterator[Block]:
    if not (found := run.explanation):
        return
    rows = [[node.op_type, run.scrub(explained.label(node))] for node in found.guilty]
    yield from (Heading("Guilty nodes"), Table(["Operator", "Name in the model"], rows))
    if len(found.guilty) <= _MOST_DRAWN:
        yield _drawing(found)
    yield from (Text(run.scrub(line)) for line in explained.summary(found))
    if len(found.sites) > 1:
        yield Heading("The places with this pattern")
        yield Points([run.scrub(explained.site_label(site)) for site in found.sites])
    if not found.workarounds:
        return
    rows = [
        [w.name, explained.outcome(w), run.scrub(explained.detail(w))] for w in found.workarounds
    ]
    yield from (Heading("Workarounds"), Text(f"On the whole model, under {found.tried_on}:"))
    yield Table(["Workaround", "Result", "Cost or reason"], rows)
    for workaround in (w for w in found.workarounds if w.works):
        model = REWRITTEN.name if workaround.model else MODEL_NAME
        setup = (run.answer.theirs or run.answer.trials[0]).setup
        lines = lines_for(
            workaround.session_over(setup), workaround.adapter, model, setup.onnxruntime
        )
        for language, code in lines.items():
            yield from (Text(f"{language}, for {workaround.name}:"), Code(run.scrub(code)))


def _drawing(found: ExplanationRecord) -> Drawing:
    """Lay the guilty nodes out, each one row below the lowest that it reads from."""
    position = {node.index: n for n, node in enumerate(found.guilty)}
    boxes: list[Box] = []
    for node in found.guilty:
        after = tuple(position[index] for index in node.after)
        row = max((boxes[n].row + 1 for n in after), default=0)
        column = sum(box.row == row for box in boxes)
        boxes.append(Box(re.sub(r"\W", "_", node.op_type)[:22], row, column, after))
    return Drawing(boxes)


def small_model(run: ReportedRun, *, with_user_data: bool) -> Iterator[Block]:
    if not (found := run.explanation):
        return
    if found.small.text and (with_user_data or not found.small.user_data):
        text = found.small.text
        yield Heading("The small model")
        yield Code(run.scrub(text) if found.small.user_data else text)
    values = tables.values(run, found.small.outputs)
    if values.rows and (with_user_data or not found.small.user_data):
        yield from (Heading("The small model's expected and actual values"), values)
