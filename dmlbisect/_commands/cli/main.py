"""Defines the commands. Each imports its modules when it runs, which keeps --help quick."""

import dataclasses
import gc
import io
import os
import signal
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..._util import DmlBisectError, InputError, MachineError
from . import flags

if TYPE_CHECKING:
    from ..._application.capture.capture import UserProgram
    from ..._env.places import Places
    from ..._search.options import RunOptions

Models = tuple[Path, ...]

_BLAS_THREADS = "OPENBLAS_NUM_THREADS"
_WORDS = "dmlbisect.program"


class _Commands(click.Group):
    """Turns the failures that have a message into that message and an exit code."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except DmlBisectError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(
                2 if isinstance(error, InputError) else 3 if isinstance(error, MachineError) else 1
            )
        except KeyboardInterrupt:
            resumes = ctx.invoked_subcommand in ("run", "demo", "explain")
            more = " The same command goes on from here." if resumes else ""
            click.echo(f"\nStopped.{more}", err=True)
            ctx.exit(130)


class _Answers(click.Command):
    """Its result starts with the answer, and is cut to fit a terminal."""

    def invoke(self, ctx: click.Context) -> Any:
        from .terminal import one_screen

        with nullcontext() if ctx.params["as_json"] else one_screen(ctx.params.get("cache")):
            return super().invoke(ctx)


class _TakesAProgram(_Answers):
    """Keeps the words after `--` for `_program`, unless they name models."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        first = next(iter(args[end + 1 :]), "")
        is_folder = os.path.isdir(first) and "--dir" not in args[:end]
        if "--" in args and not (first.lower().endswith(".onnx") or is_folder):
            args, ctx.meta[_WORDS] = args[:end], args[end + 1 :]
        return super().parse_args(ctx, args)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dmlbisect")
def cli() -> None:
    """Find the first DirectML release on which an ONNX model goes wrong."""


def main() -> None:
    gc.set_threshold(400_000)  # Imports leave no garbage, and looking for it takes a tenth of them.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    for name in ("SIGTERM", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.default_int_handler)
    try:
        cli(
            prog_name="dmlbisect",
            color=False if os.environ.get("NO_COLOR") else None,
            # A program's arguments are its own.
            windows_expand_args=sys.argv[1:2] != ["capture"] and "--" not in sys.argv,
        )
    except SystemExit as end:
        gc.freeze()  # This spares the interpreter a last search for garbage.
        if sys.argv[1:2] == ["scan"] and isinstance(end.code, int):
            os._exit(end.code)  # click has flushed its output, and unloading onnx takes long.
        raise


def _import_numpy() -> None:
    """Keep NumPy from starting a busy thread for each core. A user's program still may."""
    if _BLAS_THREADS not in os.environ:
        os.environ[_BLAS_THREADS] = "1"
        import numpy  # noqa: F401

        del os.environ[_BLAS_THREADS]


def _places(given: dict[str, Any]) -> "Places":
    """Take the flags that `Places` holds out of `given`."""
    from ..._env.places import Places

    names = [field.name for field in dataclasses.fields(Places) if field.name in given]
    return Places(**{name: given.pop(name) for name in names})


def _options(models: Models, given: dict[str, Any]) -> "RunOptions":
    from ..._search.options import RunOptions

    return RunOptions.parse(next(iter(models), None), given.pop("inputs"), _places(given), **given)


def _program(models: Models, given: dict[str, Any]) -> "tuple[UserProgram | None, RunOptions]":
    """Return the program after `--` if there is one, and the options that are left in `given`."""
    words, gigabytes = click.get_current_context().meta.get(_WORDS), given.pop("max_size")
    options = _options(models, given)
    if words is None:
        return None, options
    if models:
        raise InputError("A program takes the place of the models.\nLeave out one or the other.")
    from ..._application.capture.capture import UserProgram

    return UserProgram.of(words, options.places, gigabytes), options


def _bisect(models: Models, as_json: bool, given: dict[str, Any]) -> None:
    from ..run import run
    from . import show_models, terminal

    show_models.run(found := run(models, _options(models, given), terminal.progress()), as_json)
    sys.exit(0 if found.is_answered else 1)


@cli.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@flags.path("--out", metavar="DIR", help="A new folder for the recording.")
@flags.path("--python", metavar="EXE", help="The Python to run it on. By default, yours.")
@flags.path("--dir", "app_dir", metavar="APP", help="An application's folder, if not its exe's.")
@flags.max_size
@flags.cache
@click.argument("words", metavar="-- PROGRAM [ARGS]...", nargs=-1, type=click.UNPROCESSED)
def capture(words: tuple[str, ...], out: Path | None, max_size: float, **given: Any) -> None:
    """Run your program, and record its models, options and inputs.

    It may be a Python script, a console script or an exe. The output and exit code are its own.
    """
    from ..._application.capture.capture import UserProgram, capture
    from . import terminal

    sys.exit(capture(UserProgram.of(words, _places(given), max_size), out, terminal.progress()))


@cli.command(cls=_Answers)
@flags.models
@flags.ends
@flags.own_setup
@flags.trials
@flags.sources
@flags.common
def run(models: Models, as_json: bool, **given: Any) -> None:
    """Find the first release on which a model goes wrong.

    With several models, it also finds the newest release that is good for all.
    Exits with 0 if each has an answer ("no fault" and "flaky" are answers), and with 1 if not.
    """
    _import_numpy()
    _bisect(models, as_json, given)


@cli.command(cls=_Answers)
@flags.ends
@flags.own_setup
@flags.trials
@flags.sources
@flags.common
def demo(as_json: bool, **given: Any) -> None:
    """Build a small model that meets a real fault, and bisect it.

    The DLLs come from wheels (--source pypi), which are far smaller than NuGet's packages.
    """
    from ..._env.workspace import file_errors_explained
    from ..._model.demo import write_demo
    from ..._search.options import RUN_FOLDERS

    given["out"] = given["out"] or RUN_FOLDERS / "demo"
    given["sources"] = given["sources"] or (() if given["dlls"] else ("pypi",))
    with file_errors_explained():
        model, inputs = write_demo(given["out"])
    _bisect((model,), as_json, {**given, "inputs": (str(inputs),)})


@cli.command(cls=_TakesAProgram)
@flags.models_to_check
@flags.max_size
@flags.dml
@flags.own_setup
@flags.trials
@flags.sources
@flags.common
def check(models: Models, as_json: bool, **given: Any) -> None:
    """Judge what a program gets from DirectML, or try models on one release.

    Exits with 0 for good, 1 for bad and 125 for untestable, as `git bisect run` expects.
    """
    _import_numpy()
    from ..check import check, exit_code_of
    from . import show_models, terminal

    program, options = _program(models, given)
    if program:
        from ..program.check import check_program, exit_code_for_program

        found, application = check_program(program, options, terminal.progress())
        show_models.check(found, as_json, application)
        sys.exit(exit_code_for_program(application))
    found = check(models, options, terminal.progress())
    show_models.check(found, as_json)
    sys.exit(exit_code_of(found))


@cli.command(cls=_Answers)
@click.argument("run_dir", type=flags.PATH)
@click.option("--budget", type=float, metavar="S", help="Stop after this many seconds.")
@flags.adapter
@flags.sources
@flags.common
def explain(run_dir: Path, as_json: bool, **given: Any) -> None:
    """Find the guilty nodes, a small model and workarounds.

    Exits with 1 if the run's fault does not show again.
    """
    from ..explain.explain import explain
    from . import show_explanation, terminal

    places = _places(given)
    folder, found = explain(run_dir, places, terminal.progress(), **given)
    show_explanation.explanation(folder, found, places.cache, as_json)
    sys.exit(130 if found.ending == "interrupted" else 0)


@cli.command(cls=_TakesAProgram)
@flags.models_to_fix
@click.option("--apply", "applies", is_flag=True, help="Put the cure where the program loads it.")
@flags.path("--undo", metavar="FOLDER", help="Put back all that --apply changed under this folder.")
@flags.max_size
@flags.path(
    "--output",
    metavar="FILE",
    help="The model to write, if not NAME.dml.onnx. For several, a folder.",
)
@click.option("--no-proof", is_flag=True, help="Apply the catalogue, and run on the CPU alone.")
@click.option("--no-catalogue", is_flag=True, help="Find each rewrite by trial alone.")
@click.option("--budget", type=float, metavar="S", help="Stop searching after this many seconds.")
@flags.path("--from", "result", metavar="RESULT.zip", help="Apply the cure that a kit found.")
@flags.dml
@flags.own_setup
@flags.trials
@flags.sources
@flags.common
def fix(models: Models, as_json: bool, applies: bool, undo: Path | None, **given: Any) -> None:
    """Cure a program, or write a model that is right on your DirectML.

    A program is run twice: as it is, and with its cure.
    Exits with 0 if all is good now, or was, and with 1 if it is not cured.
    """
    _import_numpy()
    from ..fix.fix import FixOptions, fix
    from . import show_models, terminal

    proof, catalogue = not given.pop("no_proof"), not given.pop("no_catalogue")
    asked = FixOptions(
        given.pop("output"), proof, catalogue, given.pop("budget"), given.pop("result")
    )
    program, options = _program(models, given)
    if undo and (program or models or applies):
        raise InputError("--undo takes only a folder.\nLeave out the rest.")
    if undo:
        from ..program.originals import undo as restore

        show_models.undone(undone := restore(undo), as_json)
        sys.exit(1 if undone.notes else 0)
    if program:
        from ..program.fix import fix_program

        found, application = fix_program(program, options, asked, applies, terminal.progress())
        show_models.fix(found, as_json, application)
        sys.exit(0 if application.works else 1)
    if applies or not models:
        what = "--apply needs the program" if applies else "There is no model and no program"
        raise InputError(f"{what}.\nGive the words that start it after --, as in -- app.exe.")
    show_models.fix(found := fix(models, options, asked, terminal.progress()), as_json)
    sys.exit(0 if all(result and result.cured for _, result in found) else 1)


@cli.command(cls=_Answers)
@flags.models
@click.option(
    "--out", "zip_file", type=flags.PATH, required=True, metavar="KIT.zip", help="The zip."
)
@click.option(
    "--budget", type=float, metavar="S", help="Seconds to follow up faults. Default: 300."
)
@click.option("--no-catalogue", is_flag=True, help="Have it find each rewrite by trial alone.")
@click.option("--inside", is_flag=True, help="Make it for shipping inside your application.")
@click.option("--sign", metavar="CMD", help="Your command that signs one file in place.")
@click.option("--selftest", is_flag=True, help="Pack the known faults' samples, and no model.")
@flags.dml
@flags.own_setup
@flags.trials_elsewhere
@flags.sources
@flags.common
def kit(models: Models, as_json: bool, **given: Any) -> None:
    """Pack a check that a customer starts with one double click.

    It finds the cause and the cure on their GPU. Each --dll is packed as one more to try.
    """
    from ..._kit.pack import KitOptions, pack
    from . import show_kit, terminal

    own = given.pop("zip_file"), given.pop("budget"), not given.pop("no_catalogue")
    asked = KitOptions(*own, given.pop("selftest"), given.pop("inside"), given.pop("sign"))
    show_kit.packed(pack(models, _options(models, given), asked, terminal.progress()), as_json)


@cli.command(cls=_Answers)
@click.argument("paths", metavar="MODEL|FOLDER...", type=flags.PATH, nargs=-1, required=True)
@click.option("--dml", metavar="V", help="The DirectML release. By default the onnxruntime's own.")
@click.option("--ort", metavar="V", help="The onnxruntime release. By default 1.24.4.")
@click.option(
    "--shape",
    "shapes",
    metavar="NAME=N",
    multiple=True,
    help="The size to scan for: a dimension, as height=2160, or an input, as x=1x3x8x8.",
)
@flags.as_json
def scan(
    paths: tuple[Path, ...],
    dml: str | None,
    ort: str | None,
    shapes: tuple[str, ...],
    as_json: bool,
) -> None:
    """Look for known faults in models, with no GPU.

    Exits with 1 if a fault is certain, or else with 2 if a file could not be read.
    """
    _import_numpy()
    from ..scan import scan
    from . import show_faults

    show_faults.scan(found := scan(paths, dml, ort, shapes), as_json)
    sys.exit(1 if any(each.certain for each in found.findings) else (2 if found.unreadable else 0))


@cli.command()
@click.argument("name", metavar="[ID]", required=False)
@flags.as_json
def faults(name: str | None, as_json: bool) -> None:
    """List the known faults, or describe one."""
    from ..._faults import released
    from ..._faults.catalogue import FAULTS, fault_named
    from . import show_faults

    if name == released.ID:
        show_faults.catalogue([], as_json)
    else:
        show_faults.catalogue(FAULTS if name is None else [fault_named(name)], as_json)


@cli.command()
@click.argument(
    "run_dirs", metavar="RUN_DIR|RESULT.zip...", type=flags.PATH, nargs=-1, required=True
)
@click.option("--include-model", is_flag=True, help="Share the model, its inputs and outputs too.")
@flags.path("--out", metavar="DIR", help="Where to write. By default, into the one run folder.")
@flags.common
def report(
    run_dirs: tuple[Path, ...],
    include_model: bool,
    out: Path | None,
    as_json: bool,
    cache: Path | None,
) -> None:
    """Write report.md, report.html and report.zip.

    Several run folders of one model merge into one matrix. The results of kits, or a folder of
    them, give a table of GPUs and gpu-policy.json in place of the zip. Nothing is ever posted.
    """
    from ..._kit.merged import KitReport
    from ..._report.several import Overview
    from ..report import report
    from . import show, show_kit, show_models, terminal

    found = report(run_dirs, out, terminal.progress(), include_model=include_model, cache=cache)
    if isinstance(found, Overview):
        show_models.report(found, as_json)
    elif isinstance(found, KitReport):
        show_kit.report(found, as_json)
    else:
        show.report(found, as_json)


@cli.command(cls=_TakesAProgram)
@click.argument("what", metavar="[VERSION|RUN_DIR] [-- PROGRAM [ARGS]...]", required=False)
@flags.path("--from", "pin_file", metavar="FILE", help="The pin file to follow, or to check by.")
@click.option("--check", is_flag=True, help="Change nothing. Exit with 1 if the pin does not hold.")
@flags.path("--out", metavar="FILE", help="The pin file to write, if not dmlbisect-pin.json.")
@click.option("--no-proof", is_flag=True, help="Run nothing, as on a build machine with no GPU.")
@flags.adapter
@flags.own_setup
@flags.sources
@flags.common
def pin(what: str | None, check: bool, no_proof: bool, as_json: bool, **given: Any) -> None:
    """Put a good DLL into an environment or an application.

    A program after -- is run as the proof.
    Exits with 1, and leaves all as it was, if the DLL is not good there.
    """
    from ..._application.capture.capture import UserProgram
    from ..pin.make import pin
    from ..pin.upkeep import check_pin
    from . import show, terminal

    places, progress = _places(given), terminal.progress()
    words = click.get_current_context().meta.get(_WORDS)
    if not check:
        program = None if words is None else UserProgram.of(words, places, flags.USUAL_GIGABYTES)
        made = pin(what, places, progress, with_proof=not no_proof, program=program, **given)
        show.pinned(made, as_json)
        return
    if what or given["out"] or words:
        raise InputError(
            "pin --check takes no version, run, program or --out.\nName a pin file with --from."
        )
    status = check_pin(places, progress, given["pin_file"])
    show.status(status, as_json)
    sys.exit(0 if status.ok else 1)


@cli.command()
@flags.own_setup
@flags.common
def unpin(as_json: bool, **given: Any) -> None:
    """Put the original DLL back."""
    from ..pin.upkeep import unpin
    from . import show, terminal

    show.status(unpin(_places(given), terminal.progress()), as_json)


@cli.command()
@flags.sources
@flags.common
def versions(as_json: bool, **given: Any) -> None:
    """List the releases, their sources and which are cached."""
    from ..inventory import list_releases
    from . import show, terminal

    show.versions(list_releases(_places(given), terminal.progress()), as_json)


@cli.command()
@flags.own_setup
@flags.sources
@flags.common
def doctor(as_json: bool, **given: Any) -> None:
    """Say what stands between this machine and a run.

    Installs nothing. Exits with 3 if something blocks a run.
    """
    from ..doctor import examine_machine
    from . import show, terminal

    items = examine_machine(_places(given), terminal.progress())
    ready = all(item.state != "blocked" for item in items)
    show.doctor(items, ready, as_json)
    sys.exit(0 if ready else 3)


@cli.command()
@click.argument("steps", metavar="[STEP]...", nargs=-1)
@flags.adapter
@flags.sources
@flags.common
def selftest(steps: tuple[str, ...], adapter: str | None, as_json: bool, **given: Any) -> None:
    """Test dmlbisect on this machine, and write a result to send us.

    The step "faults" tries the sample of every known fault, and an id tries that one.
    Exits with 1 if an answer is not the known one. Nothing is ever posted.
    """
    from ..selftest import RESULT, selftest
    from . import show, terminal

    outcomes = selftest(steps, _places(given), adapter, terminal.progress())
    show.selftest(outcomes, RESULT, as_json)
    sys.exit(0 if all(outcome.as_expected for outcome in outcomes) else 1)


@cli.command()
@click.argument("shell", type=click.Choice(["powershell", "bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that gives SHELL tab completion."""
    from click.shell_completion import shell_complete

    shell_complete(cli, {}, "dmlbisect", "_DMLBISECT_COMPLETE", f"{shell}_source")


@cli.command("cache")
@click.argument("action", type=click.Choice(["show", "clear"]), default="show")
@click.option("--keep-host", is_flag=True, help="With clear: keep the Wine host, if there is one.")
@flags.common
def cache_command(action: str, keep_host: bool, cache: Path | None, as_json: bool) -> None:
    """Show what the cache holds, or clear it."""
    from ..inventory import cache_contents, clear_cache
    from . import show

    if action == "clear":
        clear_cache(cache, keep_host=keep_host)
    show.cache(cache_contents(cache), as_json)
