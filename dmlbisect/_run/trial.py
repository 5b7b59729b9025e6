"""One trial: taken from the log if it is there, and otherwise run and logged."""

from dataclasses import replace
from functools import partial

from .._cache.dlls import Dll
from .._core import files
from .._core.version import Version
from .._judge.evidence import Ending, Verdict, examine
from .._log.records import TrialRecord
from .bench import Bench
from .launcher import Runner, let_gpu_rest, python_in, run_worker
from .measure import RUNS
from .reference import feeds


def logged_trials(bench: Bench, runtime: Version, dll: Dll) -> list[TrialRecord]:
    """The earlier trials that still hold. What was untestable then is worth another try."""
    key = _key(bench, runtime, dll)

    def holds(ending: Ending) -> bool:
        failure = examine(ending, dll.sha256, bench.adapter)
        if failure is None:
            runs = ending.report.outputs[0]
            return bench.folder.has(tensor for run in runs for tensor in run.values())
        outrun = failure[0] is Verdict.HANG and ending.timeout < bench.timeout
        return failure[0].is_failure and not outrun

    return [
        record
        for record in bench.folder.records
        if isinstance(record, TrialRecord) and record.key == key
        if record.ending and holds(record.ending)
    ]


def run_trial(
    bench: Bench, runtime: Version, dll: Dll, runner: Runner | None = None
) -> TrialRecord:
    space, folder = bench.space, bench.folder
    if runner is None:
        runner = partial(run_worker, space, python_in(space, space.sandboxes.get(runtime), dll))
    tasks = [(bench.model.path, feeds(folder, bench.reference.inputs, RUNS))]
    with (
        space.progress.working(f"Trying DirectML {dll.version}"),
        runner(tasks, bench.adapter.index, bench.timeout) as done,
    ):
        ending, at = done
        bench.model.require_unchanged()
        kept = [
            [{name: folder.keep_file(at / file) for name, file in run.items()} for run in runs]
            for runs in ending.report.outputs
        ]
    ending = replace(ending, report=replace(ending.report, outputs=kept))
    record = replace(
        _blank(bench, runtime, str(dll.version)),
        key=_key(bench, runtime, dll),
        dll_sha256=dll.sha256,
        ending=ending,
    )
    folder.append(record)
    let_gpu_rest(space, ending)
    return record


def log_not_run(bench: Bench, runtime: Version, value: str, why: str) -> TrialRecord:
    record = replace(_blank(bench, runtime, value), not_run=why)
    bench.folder.append(record)
    return record


def _blank(bench: Bench, runtime: Version, value: str) -> TrialRecord:
    host = bench.space.host_facts.build
    return TrialRecord("", value, str(runtime), host, bench.adapter, None, None)


def _key(bench: Bench, runtime: Version, dll: Dll) -> str:
    """A digest of all that a trial's outputs depend on."""
    subject = bench.model.sha256, bench.reference.inputs
    return files.text_digest(
        *subject, runtime, dll.sha256, *bench.adapter.identity, bench.space.host_facts.build
    )
