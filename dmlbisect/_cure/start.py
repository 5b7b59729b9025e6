"""Takes from a testbed what the search for a cure starts with."""

from .._env.sources.source import Unavailable
from .._search.testbed import Testbed
from .._trial.installations import oldest_dll
from .._trial.setup import Setup
from .._util import InputError, MachineError
from .draft import ModelToCure


def setup_of(bed: Testbed) -> Setup:
    if (file := bed.releases.broken) and not bed.options.dml:
        raise InputError(f"{file.path}: {file.reason}.\nName a release with --dml.")
    setup = bed.held()
    if bed.releases.own and not bed.named_dll() and bed.releases.own < oldest_dll(setup):
        return setup  # It makes no device, and the search says so.
    try:
        bed.runner.dll(setup)
    except Unavailable as problem:
        raise MachineError(
            f"{setup.provider_name} can't be tried: {problem}.\n"
            "Check the network and run this again, or name another --source or --dml."
        ) from None
    return setup


def model_to_cure(bed: Testbed) -> ModelToCure:
    return ModelToCure(bed.space, bed.runner, bed.model_case, bed.options.session, bed.abilities)
