"""A report as one HTML file that needs no network and runs no script."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from ..._judge.sound import HOW
from ..._trial.log.answer import OutputRecord
from ..._util.text import shortened
from ..issue.blocks import Issue
from ..issue.tables import place_of
from ..run import ReportedRun
from . import chart, layers, pictures

_MOST_PICTURES = 24


@dataclass(frozen=True)
class Figure:
    title: str
    chart: chart.Chart
    where: str
    picture: pictures.Wave | pictures.Waves | pictures.Maps | None


@cache
def _template() -> Callable[..., str]:
    import jinja2  # A run that is asked again writes no page.

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["plain"] = lambda text: shortened(text, 5000)
    return templates.get_template("page.html").render


def render(runs: Sequence[ReportedRun], issue: Issue, link: str, *, with_values: bool) -> str:
    shown = [(run, output) for run in runs for output in _outputs(run)]
    measured = runs[0].layers if runs and with_values else None  # The nodes' names are private.
    return _template()(
        issue=issue,
        link=link,
        provider=runs[0].provider.name if runs else "",
        figures=[_figure(run, output, with_values) for run, output in shown[:_MOST_PICTURES]],
        more=len(shown) - _MOST_PICTURES,
        strip=layers.strip_of(runs[0], measured) if measured and measured.layers else None,
        tracks=layers,
        sounds=[*runs[0].sounds] if runs and with_values else [],
        how_written=HOW,
        layout=chart,
        sizes=pictures,
    )


def _outputs(run: ReportedRun) -> Iterator[OutputRecord]:
    """Yield the wrong outputs, or else the one that comes nearest to its limit."""

    def nearness(output: OutputRecord) -> float:
        return max(filter(None, output.errors), default=0) / (output.floor or 1)

    yield from run.wrong_outputs or sorted(run.answer.outputs, key=nearness, reverse=True)[:1]


def _figure(run: ReportedRun, output: OutputRecord, with_values: bool) -> Figure:
    title = f"{run.name_of(output)} {output.dtype}{list(output.shape)}"
    title += f" ({run.label})" if run.label else ""
    where, picture = "", None
    if wrong := output.wrong:
        where = f"Wrong elements on {run.axis.title} {wrong.value}: {place_of(output)[0]}."
        if with_values and wrong.tensor and wrong.location:
            if run.folder.has(tensors := [wrong.tensor, output.tensor]):
                worst = wrong.location.worst[0].index
                corner, shape = pictures.window(output.shape, worst)
                arrays = (pictures.cut(run.folder.tensor(t), corner, shape) for t in tensors)
                inside = tuple(at - start for at, start in zip(worst, corner, strict=True))
                picture = pictures.picture_of(next(arrays), next(arrays), inside, run.provider.name)
                if shape != output.shape:
                    where += f" The picture is of the {list(shape)} that start at {list(corner)}."
            else:
                where += " There is no picture, since its tensors are gone from the run folder."
    return Figure(title, chart.chart_of(run, output), where, picture)
