"""A converted model, for a runtime that is too old to load the user's."""

import shutil
from pathlib import Path

from .._env.runtime import limits_of, too_new
from .._judge.verdict import Verdict
from .._model import weights
from .._model.convert import NotConvertible, converted
from .._model.edit import copied
from .._util import files
from .._util.version import Version
from .case import Bench
from .compute import Source, feeds, for_reference
from .evidence import how_it_failed
from .log.folder import CONVERTED
from .reference import RUNS

_LARGEST_WHOLE = 1 << 26  # bytes of weights that go into the model's own file


def obstacle_to(bench: Bench, runtime: Version) -> str:
    """Return why `runtime` can run neither the model nor a conversion that is equal on the CPU."""
    space, model, reference = bench.space, bench.model, bench.reference
    if not (limits := limits_of(model, runtime)):
        return ""
    problem, variants = too_new(model, runtime), space.variants(model)
    if reference.directml:
        return f"{problem}, and without the CPU a converted model can't be shown equal"
    try:
        variant = for_reference(converted(variants.original, *limits))
    except NotConvertible as lack:
        return f"{problem}, and it can't be converted: {lack}"
    tasks = [(variants.file_of(variant, "converted"), feeds(bench.folder, reference.inputs, RUNS))]
    source = Source.cpu(space, Version.parse(reference.onnxruntime))
    with (
        space.progress.working("Proving a converted model on the CPU"),
        source.run(tasks, bench.timeout, model.arithmetic, reference.optimisation) as (ending, at),
    ):
        if ending.report.stage != "done":
            return f"{problem}, and on the CPU a converted model {how_it_failed(ending)}"
        found = bench.yardstick.judge_alone(ending, at)
    if found.verdict is not Verdict.GOOD:
        return f"{problem}, and a converted model is not equal on the CPU: {found.reason}"
    return ""


def save_converted(bench: Bench, runtime: Version) -> Path | None:
    """Put the model that `runtime` ran into the run folder, if it is a converted one."""
    if not (limits := limits_of(bench.model, runtime)):
        return None
    variants, path = bench.space.variants(bench.model), bench.folder.path / CONVERTED
    files.remove(path.parent)
    variant = copied(converted(variants.original, *limits))
    if not weights.make_whole(variant, variants.folder, _LARGEST_WHOLE):
        with files.replacing(path.with_name(weights.NAME)) as copy:
            shutil.copyfile(variants.folder / weights.NAME, copy)
    files.write(path, variant.SerializeToString())
    return path
