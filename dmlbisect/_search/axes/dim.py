"""--axis dim:NAME: the sizes of one free dimension, each with its own inputs and reference."""

from contextlib import closing
from dataclasses import replace

from ..._judge.verdict import Verdict
from ..._model.inputs.resize import resized, size_of
from ..._report.words.swept import of_sizes
from ..._trial.case import Bench, require_outputs
from ..._trial.compute import Source, kept, reference_for
from ..._trial.log.result import Result
from ..._trial.pool import python_in
from ..._trial.standing import StandingWorker
from ..._trial.trial import ModelRig
from ..._util import limits
from ..._util.errors import DmlBisectError, InputError
from ..._util.text import size as in_bytes
from ..sizes import search_sizes
from ..start import Study
from ..sweep import Tryer
from .ordered import require_fetched


def search_dimension(study: Study) -> tuple[Study, Result]:
    """The study that is returned has the inputs and the reference of the first bad size."""
    lab, bench, home = study.lab, study.model_bench, study.held()
    space, name = lab.space, lab.axis.removeprefix("dim:")
    own = size_of(bench.model, study.inputs.sets[0], name)
    sizes = study.options.span.sizes if study.options.span else range(1, own + 1)
    if len(sizes) < 2:
        raise InputError(f"{name!r} is 1 in the inputs.\nGive the sizes to try, as --range 1:1024.")
    sandbox, benches = space.sandboxes.get(bench.runtime), dict[int, Bench]()

    bytes_per_size = sum(
        array.nbytes
        for each in study.inputs.sets
        for key, array in resized(bench.model, each, name, 1).items()
        if array is not each[key]
    )

    def bench_at(size: int) -> Bench:
        if size * bytes_per_size > limits.INPUT_BYTES:
            raise InputError(f"the inputs would be over {in_bytes(limits.INPUT_BYTES)}")
        inputs = kept(
            lab.folder, [resized(bench.model, each, name, size) for each in study.inputs.sets]
        )
        timeout = study.options.timeout
        source = Source.cpu(space, bench.runtime, cpu.run)
        reference = reference_for(space, lab.folder, bench.model, inputs, source, timeout)
        require_outputs(reference)
        return replace(bench, reference=reference)

    def attempt(size: int) -> None:
        setup = replace(home, size=size)
        try:
            benches[size] = benches.get(size) or bench_at(size)
        except DmlBisectError as error:
            bench.model.require_unchanged()
            return lab.not_run(setup, str(error).splitlines()[0])
        return lab.attempt(setup, ModelRig(benches[size]))

    def trials() -> dict[int, list[Verdict]]:
        return {setup.size: each for setup, each in lab.verdicts().items() if setup.size}

    with closing(StandingWorker(space, python_in(space, sandbox))) as cpu:
        found = search_sizes(
            Tryer(trials, attempt), sizes, own, study.options.fault, bench.model.declared_sizes
        )
    require_fetched(lab)
    shown = found.first_bad or next(iter(benches), None)
    study = replace(study, bench=benches[shown] if shown else bench, home=replace(home, size=shown))
    return study, of_sizes(study.scene(study.home), found, sizes)
