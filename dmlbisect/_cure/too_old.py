"""Tells whether a model fails only because its DLL is older than its runtime was made for."""

from .._env import history
from .._env.pe import dll_version
from .._formats.remedy import Remedy
from .._trial.installations import oldest_dll
from .._trial.remedies import with_remedy
from .._util import Version
from .draft import Attempt, ModelToCure


def with_fitting_dll(to_cure: ModelToCure, bad: Attempt) -> Attempt | None:
    """Return the unchanged model's good trial on the DLL that the runtime ships, if it has one."""
    setup, own = bad.setup, Version.find(bad.setup.directml or "")
    if not own or own >= history.series_of(setup.runtime).directml:
        return None
    if not (bad.judgement.verdict.is_failure or own < oldest_dll(setup)):
        return None
    file = to_cure.space.sandboxes.get(setup.runtime).own_dll
    dll = to_cure.space.store.add(file, dll_version(file))
    fitting = with_remedy(setup, Remedy(directml=str(dll.version)))
    to_cure.runner.provide(fitting, dll)
    tried = to_cure.attempt(to_cure.unchanged, fitting)
    return tried if tried.is_good else None


def too_old_words(bad: Attempt, good: Attempt) -> str:
    return (
        f"{bad.setup.provider_name} is only too old: {bad.setup.runtime_name} was made for "
        f"{good.setup.directml}, and with that the model is good as it is."
    )
