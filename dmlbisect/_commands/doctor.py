"""Finds what stands between this machine and a run. It installs nothing."""

import platform
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from .._env import history
from .._env.places import Places
from .._env.releases import find_releases
from .._env.runtime import newest_runtime
from .._env.sandbox.installed import Installed, find_installed
from .._env.sandbox.msvcp import advice_on_import
from .._env.sandbox.sandbox import built_sandboxes
from .._env.uv import WHEEL
from .._env.workspace import Workspace, open_workspace
from .._trial.adapter import choose_adapter, distinct
from .._trial.evidence import how_it_failed
from .._trial.runner import Runner
from .._trial.setup import Setup
from .._util import InputError, MachineError, Progress, Version, counted
from .._util.text import size

State = Literal["ok", "later", "blocked"]
_LEAST_DISK = 1_000_000_000


@dataclass(frozen=True)
class Item:
    name: str
    state: State  # "later" means that the first run sees to it.
    detail: str


def examine_machine(places: Places, progress: Progress) -> list[Item]:
    checks: dict[str, Callable[[Workspace], tuple[State, str]]] = {
        "cache": _cache,
        "your setup": _setup,
        "DirectML releases": _releases,
        "onnxruntime": _runtime,
        "host": _host,
        "GPU": _gpu,
    }
    items: list[Item] = []
    try:
        with open_workspace(places, progress) as space:
            for name, examine in checks.items():
                if name == "GPU" and items[-1].state != "ok":
                    items.append(Item(name, "later", "can be checked once the host is ready"))
                    continue
                try:
                    with progress.working(f"Checking: {name}"):
                        items.append(Item(name, *examine(space)))
                except (InputError, MachineError) as error:
                    items.append(Item(name, "blocked", str(error).replace("\n", " ")))
    except MachineError as error:
        items.append(Item("cache", "blocked", str(error).replace("\n", " ")))
    return items


def _cache(space: Workspace) -> tuple[State, str]:
    free = shutil.disk_usage(space.scratch).free
    detail = f"{space.cache.root}, with {size(free)} free"
    if free < _LEAST_DISK:
        return "blocked", f"{detail}. Make room, or name another folder with --cache."
    return "ok", detail


def _setup(space: Workspace) -> tuple[State, str]:
    installed = find_installed(space.places.python, space.places.app_dir, space.scratch)
    if not installed:
        return (
            "ok",
            f"no {WHEEL} found, so a run takes the newest; name yours with --python or --dir",
        )
    releases = find_releases(space, installed, ask=False)
    if broken := next((file for file in releases.unusable if file.own), None):
        return "blocked", f"{broken.path}: {broken.reason}. Install {WHEEL} again."
    runtime, dll = installed.onnxruntime or "unknown", releases.own or "unknown"
    state, words = _dll_words(installed, releases.own)
    words = f"{words} {installed.why_passed_over}".rstrip()
    return state, f"onnxruntime {runtime} with DirectML {dll}, from {installed.where}. {words}"


def _dll_words(installed: Installed, release: Version | None) -> tuple[State, str]:
    """Say which DLL Windows would load for this setup, and whether its runtime can drive that."""
    series = history.series_of(installed.onnxruntime) if installed.onnxruntime else None
    wanted = (series or history.SERIES[-1]).directml
    pin = f"Give it DirectML {wanted}, with `dmlbisect pin` and the same --dir or --python."
    if not (installed.dll and release):
        return "blocked", f"It has no DirectML.dll, and Windows has none to load instead. {pin}"
    words = f"It would load {installed.dll}"
    words += ", since it has no DLL of its own." if installed.dll != installed.place else "."
    if series and release < series.oldest_directml:
        lack = (
            f"Its onnxruntime can't make a device with a release before {series.oldest_directml}."
        )
        return "blocked", f"{words} {lack} {pin}"
    if series and release < series.directml:
        lack = f"Its onnxruntime was made for {series.directml}, and may raise on newer features."
        return "ok", f"{words} {lack}"
    return "ok", f"{words} Its onnxruntime can drive that." if series else words


def _releases(space: Workspace) -> tuple[State, str]:
    if not (versions := find_releases(space, None).catalog.versions):
        return "blocked", "no --dll is a whole x64 DirectML.dll. Give others, or a --source."
    return "ok", f"{counted(len(versions), 'release')}, from {versions[0]} to {versions[-1]}"


def _runtime(space: Workspace) -> tuple[State, str]:
    newest = newest_runtime(space)
    if newest in built_sandboxes(space.cache):
        return "ok", f"{WHEEL} {newest} is in the cache"
    return "later", f"the first run makes a sandbox; the newest {WHEEL} is {newest}"


def _host(space: Workspace) -> tuple[State, str]:
    if missing := space.host.missing():
        return "later", f"the first run installs {missing}"
    return "ok", f"{space.host_facts.build}, on {platform.system()} {platform.machine()}"


def _gpu(space: Workspace) -> tuple[State, str]:
    newest = history.SERIES[-1]
    runner = Runner(space)
    adapters = runner.adapters_seen_by()
    adapter, _ = choose_adapter(adapters, None, Version((1, newest.minor, 0)))
    detail = space.host_facts.real_adapter or "; ".join(
        f"{a.index}: {a.name}, driver {a.driver}" for a in distinct(adapters) or [adapter]
    )
    if not (built := built_sandboxes(space.cache)):
        return "ok", f"{detail}. DirectML itself can be checked once there is a sandbox."
    with runner.execute(Setup(str(built[-1]), None, adapter)) as result:
        if (ending := result.ending).report.stage == "start":
            advice = advice_on_import(space.sandboxes.get(built[-1]).folder)
            problem = f"onnxruntime {built[-1]} does not start: it {how_it_failed(ending)}"
            return "blocked", f"{detail}. {problem}. {advice}"
        if ending.report.stage != "done" or not ending.report.dlls:
            problem = f"DirectML made no device: it {how_it_failed(ending)}"
            return "blocked", f"{detail}. {problem}. Update the GPU's driver."
        return "ok", f"{detail}. DirectML {ending.report.dlls[0].version} makes a device on it."
