"""The flags that commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from ..._application.session_options import OPTIONS
from ..._search.axes import AXES, DEFAULT_AXIS
from ..._util import listed

F = TypeVar("F", bound=Callable[..., Any])
# Whether it exists is checked later, where the message can say what to do.
PATH = click.Path(path_type=Path, readable=False)
USUAL_GIGABYTES = 10.0
_OR_A_PROGRAM = "| -- PROGRAM [ARGS]..."


def _together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def path(*names: str, metavar: str, help: str, multiple: bool = False) -> Callable[[F], F]:
    return click.option(*names, type=PATH, metavar=metavar, help=help, multiple=multiple)


_inputs = _together(
    click.option(
        "--inputs",
        metavar="FILE",
        multiple=True,
        help="An .npz, .npy, .pb, .bin, JSON or safetensors file, a folder, or NAME=FILE. "
        "Repeat it for several sets. Without it, inputs are generated.",
    ),
    click.option(
        "--shape",
        "shapes",
        metavar="NAME=N",
        multiple=True,
        help="For generated or raw inputs: a dimension, as batch=4, or an input, as x=1x3x8x8.",
    ),
    click.option("--seed", type=int, metavar="N", help="For generated inputs. The default is 0."),
    click.option(
        "--command",
        metavar="CMD",
        help="Your own script or exe, in place of a model. It exits with 0, 1, or 125 to skip.",
    ),
    click.option("--provider", metavar="P", help="cuda, openvino or cpu, in place of DirectML."),
)
models = _together(
    click.argument("models", metavar="[MODEL|FOLDER]...", type=PATH, nargs=-1), _inputs
)
models_to_fix = _together(
    click.argument(
        "models", metavar=f"MODEL|FOLDER|RUN_DIR... {_OR_A_PROGRAM}", type=PATH, nargs=-1
    ),
    _inputs,
)
models_to_check = _together(
    click.argument("models", metavar=f"MODEL|FOLDER... {_OR_A_PROGRAM}", type=PATH, nargs=-1),
    _inputs,
)
dml = click.option(
    "--dml", metavar="V", help="The DirectML release to hold. By default yours, or the wheel's own."
)
ends = _together(
    click.option(
        "--axis",
        metavar="AXIS",
        help=f"What to vary: {listed(AXES, 'or')}. The default is {DEFAULT_AXIS}.",
    ),
    click.option("--range", "span", metavar="LO:HI", help="The sizes or releases to look at."),
    dml,
    click.option("--good", metavar="V", help="A release that is known to be right."),
    click.option("--bad", metavar="V", help="A newer one that is known to be wrong."),
    click.option("--all", "all_releases", is_flag=True, help="Try every release."),
)
own_setup = _together(
    path("--python", metavar="EXE", help="The Python whose onnxruntime and DLL are yours."),
    path("--dir", "app_dir", metavar="FOLDER", help="The application folder that holds them."),
)
session = _together(
    *(
        click.option(
            *each.flags,
            each.name,
            metavar=each.metavar or None,
            help=each.help,
            multiple=each.is_mapping,
            is_flag=not each.metavar,
        )
        for each in OPTIONS.values()
    )
)
adapter = click.option(
    "--adapter", metavar="A", help="The GPU: an index, a part of its name, fastest or warp."
)
trials_elsewhere = _together(
    click.option("--ort", metavar="V", help="Use this onnxruntime, and no other."),
    adapter,
    session,
    click.option(
        "--fault",
        type=click.Choice(["wrong", "error", "crash", "hang", "slow"]),
        help="The kind of failure to look for. By default, the one that your DLL shows.",
    ),
    click.option(
        "--rtol", type=float, metavar="R", help="Judge by numpy.allclose, with this rtol."
    ),
    click.option(
        "--atol", type=float, metavar="A", help="Judge by numpy.allclose, with this atol."
    ),
    click.option("--timeout", type=float, metavar="S", help="Seconds that one trial may run."),
    click.option(
        "--session-timeout",
        type=float,
        metavar="S",
        help="Seconds that making a session may take, apart from that. The default is 900.",
    ),
)
trials = _together(
    trials_elsewhere,
    path(
        "--out", metavar="RUN_DIR", help="The run folder. A run that was cut short goes on there."
    ),
)
sources = _together(
    click.option(
        "--source",
        "sources",
        metavar="S",
        multiple=True,
        help="nuget, pypi, system, a NuGet V3 URL or a folder of packages. May be repeated.",
    ),
    path("--dll", "dlls", metavar="FILE", multiple=True, help="A DirectML.dll. May be repeated."),
    click.option("--offline", is_flag=True, help="Use only the cache, and the files named here."),
)
max_size = click.option(
    "--max-size",
    default=USUAL_GIGABYTES,
    metavar="GB",
    help="Record at most this of a program. Default: 10.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
cache = path("--cache", metavar="FOLDER", help="The cache. Also set by DMLBISECT_CACHE.")
common = _together(cache, as_json)
