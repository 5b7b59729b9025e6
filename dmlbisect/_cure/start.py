"""Takes from a testbed what the search for a cure starts with."""

from dataclasses import replace

from .._application.session_options import SessionOptions
from .._env.sources.source import Unavailable
from .._search.testbed import Testbed
from .._trial.log.answer import AnswerRecord
from .._trial.setup import Setup
from .._util import InputError, MachineError
from .draft import ModelToCure


def setup_of(bed: Testbed) -> Setup:
    if (file := bed.releases.broken) and not bed.options.dml:
        raise InputError(f"{file.path}: {file.reason}.\nName a release with --dml.")
    setup = bed.held()
    try:
        bed.runner.dll(setup)
    except Unavailable as problem:
        raise MachineError(
            f"{setup.provider_name} can't be tried: {problem}.\n"
            "Check the network and run this again, or name another --source or --dml."
        ) from None
    return setup


def model_to_cure(bed: Testbed) -> ModelToCure:
    record = bed.model_case.reference.record
    good = replace(bed.home, onnxruntime=record.onnxruntime, directml=record.directml)
    good = replace(good, own=SessionOptions())
    source, case = good if record.directml else good.runtime, bed.model_case
    answers = [each for each in case.folder.records if isinstance(each, AnswerRecord)]
    others = [t for a in answers[-1:] if a.reference.key == record.key for t in a.trials]
    return ModelToCure(bed.space, bed.runner, case, source, others, bed.options.session)
