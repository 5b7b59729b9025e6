"""Choose the onnxruntime release that drives the DLLs, and list the available releases."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile

from .._model.model import Model
from .._util import InputError, MachineError, Version
from .._util.text import origin_of
from . import history
from .history import SERIES, Series
from .providers import DIRECTML, WINDOWSML
from .sandbox.installed import Installed
from .sandbox.sandbox import built_sandboxes
from .uv import Uv
from .workspace import Workspace

# These series are tried in turn if the default runtime, the newest, refuses the model.
_SECOND_CHOICES = (20, 16)


@dataclass(frozen=True)
class Runtime:
    version: Version
    why: str
    by_default: bool = False


def choose_runtime(
    space: Workspace,
    model: Model | None,
    asked: str | None,
    installed: Installed | None,
    flag: str = "--ort",
) -> Runtime:
    """Choose the requested onnxruntime, else the user's, else the newest, without a download."""
    if space.places.packed:
        runtime = Runtime(newest_runtime(space), "that of this kit")
    elif asked:
        wanted, origin = Version.of_wheel(asked) or Version.parse(asked), origin_of(asked, flag)
        found = _release(space, wanted) if asked.count(".") > 1 else _nearest(space, wanted)
        if not found:
            what = f"{flag} {asked}" if origin == flag else f"The onnxruntime of {origin}"
            raise _unavailable_error(space, what, wanted)
        runtime = Runtime(found, f"given by {origin}")
    elif installed and (wanted_own := installed.onnxruntime):
        exact = _release(space, wanted_own) if installed.exact else None
        found = exact or _nearest(space, wanted_own)
        if not found and installed.is_native and _is_supported(wanted_own):
            # Some releases came out only for other languages.
            later = [each for each in history.WHEEL_RELEASES if each > wanted_own]
            found = _nearest(space, min(later, default=history.WHEEL_RELEASES[-1]))
        if not found:
            raise _unavailable_error(space, f"Your onnxruntime ({installed.where})", wanted_own)
        what = "yours" if exact else "the nearest wheel to yours"
        runtime = Runtime(found, f"{what}, from {installed.where}")
    else:
        why = "the newest, since none of your own was found"
        runtime = Runtime(newest_runtime(space), why, by_default=True)
    if model and (problem := too_new(model, runtime.version)):
        able = next((s for s in SERIES if not too_new(model, Version((1, s.minor, 0)))), None)
        last = SERIES[-1]
        advice = f"Export it with IR version {last.max_ir} and opset {last.max_opset}, or lower."
        if able:
            advice = f"Give {flag} 1.{able.minor}, the oldest that loads it."
        raise InputError(f"{model.path} can't be run: {problem}.\n{advice}")
    return runtime


def newest_runtime(space: Workspace) -> Version:
    if found := newest_of(space, None):
        return found
    raise _unavailable_error(space, space.provider.package, None)


def second_choices(space: Workspace, model: Model, runtime: Runtime) -> Iterator[Runtime]:
    for series in reversed(SERIES) if runtime.by_default else ():
        found = newest_of(space, series) if series.minor in _SECOND_CHOICES else None
        if found and found < runtime.version and not too_new(model, found):
            yield Runtime(found, f"since {runtime.version} does not load the model")
    if runtime.by_default and (found := beyond(space, runtime.version)):
        yield Runtime(found, f"since {runtime.version} does not load the model")


def beyond(space: Workspace, runtime: Version) -> Version | None:
    """Return the newest onnxruntime-windowsml, which goes on where onnxruntime-directml ends."""
    with suppress(MachineError):
        found = newest_windowsml(space) if space.provider is DIRECTML else None
        return found if found and found > runtime else None
    return None


def made_for(space: Workspace, release: Version) -> Version | None:
    fitting = history.series_for(release)
    return next(filter(None, (newest_of(space, series) for series in fitting)), None)


def too_new(model: Model, runtime: Version) -> str | None:
    """Return the reason why `runtime` can't load the model, or None if no reason is known."""
    if not limits_of(model, runtime):
        return None
    series = history.series_of(runtime)
    if model.ir_version > series.max_ir:
        limit = f"IR version {series.max_ir}, and the model has {model.ir_version}"
    else:
        limit = f"opset {series.max_opset}, and the model has {model.opset}"
    return f"onnxruntime {runtime} reads up to {limit}"


def limits_of(model: Model, runtime: Version | None) -> tuple[int, int] | None:
    """Return the IR version and opset that `runtime` needs, if `model` is too new for it."""
    if runtime is None or history.is_newer_than_known(runtime):
        return None
    series = history.series_of(runtime)
    limits = min(model.ir_version, series.max_ir), min(model.opset, series.max_opset)
    return None if limits == (model.ir_version, model.opset) else limits


def _release(space: Workspace, version: Version) -> Version | None:
    if version in _built(space):
        return version
    if space.places.offline or not _is_supported(version):
        return None
    return _newest(space.uv.at(version), f"=={version}", history.series_of(version))


def _nearest(space: Workspace, version: Version) -> Version | None:
    if not _is_supported(version) or version.numbers[0] != 1:
        return None
    return newest_of(space, history.series_of(version), version.numbers[1])


def newest_of(space: Workspace, series: Series | None, minor: int | None = None) -> Version | None:
    """Return the newest release of a series or of all, from the index or else from the cache."""
    minor = minor or (series.minor if series else None)
    uv = space.uv.at(Version((1, minor or 0, 0)))
    return _newest_or_cached(space, uv, series or SERIES[-1], minor)


def newest_windowsml(space: Workspace) -> Version | None:
    return _newest_or_cached(space, replace(space.uv, provider=WINDOWSML), SERIES[-1], None)


def _newest_or_cached(
    space: Workspace, uv: Uv, series: Series, minor: int | None
) -> Version | None:
    built = [v for v in _built(space) if space.provider.at(v) is uv.provider]
    built = [v for v in built if minor in (None, v.numbers[1])]
    if not space.places.offline:
        requirement = f"==1.{minor}.*" if minor else f">=1.{SERIES[0].minor}"
        try:
            if found := _newest(uv, requirement, series):
                return found
        except MachineError:
            if not built:
                raise
            space.progress.say(f"The package index can't be reached. Using cached {max(built)}.")
    return max(built, default=None)


def every_runtime(
    space: Workspace, oldest: Version | None, newest: Version | None
) -> list[Version]:
    found = set(_built(space))
    wanted = f">={max(filter(None, (oldest, Version((1, SERIES[0].minor, 0)))))}"
    wanted += f",<={newest}" if newest else ""
    with space.progress.working(f"Listing the releases of {space.provider.package}"):
        for series in () if space.places.offline else (SERIES[0], SERIES[-1]):
            found.update(space.uv.every(wanted, series.pythons[0]))
        if space.provider is DIRECTML and not space.places.offline:
            uv, last = replace(space.uv, provider=WINDOWSML), history.LAST_DIRECTML_WHEEL
            found.update(takewhile(lambda v: v > last, uv.every(wanted, SERIES[-1].pythons[0])))
    return sorted(v for v in found if (oldest or v) <= v <= (newest or v))


def _newest(uv: Uv, requirement: str, series: Series) -> Version | None:
    """Ask the index for one Python, or for two where the provider's wheels skip some Pythons."""
    pythons = series.pythons[: 1 if uv.provider.key == DIRECTML.key else 2]
    return max(filter(None, (uv.newest(requirement, p) for p in pythons)), default=None)


def _built(space: Workspace) -> list[Version]:
    return built_sandboxes(space.cache, space.provider)


def _is_supported(version: Version) -> bool:
    return version.numbers[:2] >= (1, SERIES[0].minor)


def _unavailable_error(space: Workspace, what: str, version: Version | None) -> Exception:
    package = (space.provider.at(version) if version else space.provider).package
    known = f"from 1.{SERIES[0].minor} to {history.WHEEL_RELEASES[-1]}"
    if version and not _is_supported(version):
        return InputError(f"{what}: {version} is too old for dmlbisect.\nGive an --ort {known}.")
    if space.places.offline:
        built = ", ".join(map(str, _built(space))) or "none"
        return MachineError(
            f"{what} is not in the cache, and --offline was given.\n"
            f"Run once without --offline, or give a cached --ort ({built})."
        )
    if version:
        return InputError(
            f"{what}: the package index has no {package} {version}.\nGive an --ort {known}."
        )
    return MachineError(
        f"The package index has no {package}.\nCheck the index that pip or uv is set to use."
    )
