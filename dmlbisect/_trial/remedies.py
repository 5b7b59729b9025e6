"""Turns a remedy into the setup that it stands for, and back."""

from collections.abc import Sequence
from dataclasses import replace

from .._application.session_options import SHARED, SessionOptions
from .._application.settings import SETTINGS, settings_named
from .._env.providers import DIRECTML
from .._formats.remedy import Remedy
from .._util import Version
from .._worker.protocol import Adapter
from .setup import Setup


def with_remedy(setup: Setup, remedy: Remedy, adapters: Sequence[Adapter] = ()) -> Setup:
    """Return `setup` with all of the remedy but its rewrites. Its GPU is among `adapters`."""
    return replace(
        setup,
        settings=remedy.setting or setup.settings,
        config=remedy.entries or setup.config,
        own=_ways_of(remedy).over(setup.own),
        onnxruntime=remedy.onnxruntime or setup.onnxruntime,
        directml=remedy.directml or (None if remedy.onnxruntime else setup.directml),
        adapter=next((gpu for gpu in adapters if gpu.index == remedy.adapter), setup.adapter),
    )


def remedy_between(before: Setup, after: Setup) -> Remedy:
    has_moved = after.onnxruntime != before.onnxruntime
    has_other_dll = after.directml != before.directml and not has_moved
    return Remedy(
        setting=after.settings if after.settings != before.settings else None,
        entries=after.config if after.config != before.config else (),
        shares_buffers=after.own.shares_buffers and not before.own.shares_buffers,
        lock=after.own.lock and not before.own.lock,
        keep_newest=after.own.keep_newest and not before.own.keep_newest,
        onnxruntime=after.onnxruntime if has_moved else None,
        directml=after.directml if has_other_dll else None,
        adapter=after.adapter.index if after.adapter != before.adapter else None,
    )


def settings_for(setup: Setup) -> dict[Remedy, str]:
    """Return each setting of the setup's provider, with the reason if its runtime lacks that."""
    found = {}
    for name, (options, first) in SETTINGS.items():
        if options.optimisation or setup.provider == DIRECTML.key:
            is_known = setup.runtime >= Version.parse(first)
            found[Remedy(setting=name)] = "" if is_known else f"it needs onnxruntime {first}"
    return found


def options_of(remedy: Remedy) -> SessionOptions:
    """Return what an application has to add to its session."""
    more = replace(_ways_of(remedy), config=remedy.entries)
    return more.over(settings_named(remedy.setting or ""))


def _ways_of(remedy: Remedy) -> SessionOptions:
    """Return how a remedy has the sessions used, beside how each is made."""
    buffers = SHARED if remedy.shares_buffers else None
    return SessionOptions(buffers=buffers, lock=remedy.lock, keep_newest=remedy.keep_newest)
