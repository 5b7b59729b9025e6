"""Which flags go together."""

from collections.abc import Iterator

from ..._env.providers import DIRECTML
from ..._judge.verdict import Verdict
from ..._trial.setup import has_releases
from ..._util.errors import InputError
from ..options import Options


def require_sense(options: Options, *, lone: bool = False) -> None:
    """A `lone` trial is that of `check`."""
    for broken, cause, advice in _rules(options, lone):
        if broken:
            raise InputError(f"{cause}.\n{advice}.")


def _rules(o: Options, lone: bool) -> Iterator[tuple[object, str, str]]:
    axis, places, slow = o.axis, o.places, o.fault is Verdict.SLOW
    sized = axis.startswith("dim:")
    yield not (o.model or o.command), "There is nothing to run", "Name an .onnx file, or --command"
    if o.provider is not DIRECTML:
        flag = f"--provider {o.provider.key}"
        yield axis != "ort", f"{flag} has only onnxruntime's releases to vary", "Give --axis ort"
        yield (
            o.dml or o.command or places.dlls or places.sources or places.python or places.app_dir,
            f"{flag} has no DirectML.dll",
            "Leave out --dml, --dll, --source, --python, --dir and --command",
        )
    if o.command:
        yield axis != "directml", "--command varies only the DLL", "Leave --axis out"
        yield (
            o.tolerance or slow,
            "--command is judged by its exit code alone",
            "Leave out --rtol, --atol and --fault slow, and have it exit with 1 on the fault",
        )
    yield lone and slow, "One trial has nothing to be slower than", "Use `run --fault slow`"
    yield sized and slow, "A larger size is always slower", "Use --fault slow on another axis"
    yield (
        not lone and o.dml and axis in ("directml", "wheel"),
        f"--dml holds the DLL still, and --axis {axis} varies it",
        "Leave --dml out, or give another --axis",
    )
    yield (
        len(places.dlls) > 1 and not o.dml and (lone or axis not in ("directml", "wheel")),
        f"{'check' if lone else f'--axis {axis}'} tries one DLL",
        "Give one --dll, or choose among them with --dml",
    )
    yield (
        axis == "wheel" and not (o.good and o.bad),
        "--axis wheel needs two releases of onnxruntime-directml",
        "Give them as in: --good 1.16.3 --bad 1.17.3",
    )
    yield (
        axis in ("adapter", "settings") and (o.good or o.bad or o.span),
        f"--axis {axis} has no order, and tries every value",
        "Leave out --good, --bad and --range",
    )
    yield (
        o.span and (axis == "wheel" or has_releases(axis)) and (o.good or o.bad),
        "--range and --good or --bad both bound the search",
        "Give only one kind",
    )
    yield sized and o.everything, "--all is for releases", "Leave it out"
