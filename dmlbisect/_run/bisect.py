"""The main job: from a model and its inputs to the first bad DirectML release."""

import re
from dataclasses import replace
from pathlib import Path

from .._answer.answer import answer
from .._answer.facts import Facts
from .._core import files, history
from .._core.errors import InputError, MachineError
from .._core.progress import Progress
from .._log.folder import RunFolder
from .._log.result import Result
from .._model.inputs import read_inputs
from .._model.model import Model, read_model
from .._report.write import write_reports
from .._sandbox.installed import find_installed
from .._search.question import Conclusion, Doubt, Question
from .._search.runtimes import Outcome, search
from .bench import set_up_bench
from .lab import Lab
from .options import Options
from .releases import Releases, find_releases
from .runtime import choose_runtime
from .summary import sum_up
from .workspace import open_workspace

RUNS = Path("dmlbisect-runs")


def bisect(options: Options, progress: Progress) -> Result:
    # All that can be refused is refused first, before any large download.
    model = read_model(options.model)
    arrays = read_inputs(model, options.inputs)
    places = options.places
    with open_workspace(places, progress) as space:
        space.host.missing()
        installed = find_installed(places.python, places.app_dir, space.scratch)
        releases = find_releases(space, installed)
        _require_releases(options, releases)
        runtime = choose_runtime(space, model, options.ort, installed)
        with RunFolder.open(options.out or _default_folder(options, model), progress) as folder:
            folder.drop_result()
            if installed and releases.own:
                progress.say(f"DirectML {releases.own}: yours, from {installed.where}")
            bench = set_up_bench(space, folder, options, model, arrays, runtime, installed)
            lab = Lab(bench, releases.catalog)
            for file in releases.unusable:
                lab.not_run(bench.runtime, str(file.path), file.reason)
            question = Question(
                releases=tuple(releases.catalog.versions),
                shipped=history.series_of(bench.runtime).directml,
                good=options.good,
                bad=options.bad,
                own=releases.own,
                fault=options.fault,
                everything=options.everything,
            )
            outcome = search(lab, question, bench.runtime, may_step_back=not options.ort)
            result = answer(_facts(lab, question, _with_gaps(outcome, lab, releases, question)))
            with progress.working("Writing the reports"):
                folder.conclude(sum_up(lab, result))
                write_reports([folder], folder.path, include_model=False)
            return result


def _require_releases(options: Options, releases: Releases) -> None:
    if not releases.catalog.versions:
        files_given = "; ".join(f"{file.path}: {file.reason}" for file in releases.unusable)
        raise InputError(f"There is no DLL to try ({files_given}).\nGive whole x64 DirectML.dlls.")
    for flag, version in (("--good", options.good), ("--bad", options.bad)):
        if version:
            releases.catalog.require(flag, version)


def _default_folder(options: Options, model: Model) -> Path:
    """The same for the same model and inputs, so that a repeated command finds its log."""
    mark = files.text_digest(model.sha256, *map(files.digest, options.inputs))[:8]
    return RUNS / f"{re.sub(r'[^A-Za-z0-9_-]+', '_', options.model.stem)[:40]}-{mark}"


def _with_gaps(outcome: Outcome, lab: Lab, releases: Releases, question: Question) -> Outcome:
    """Withdraws a claim about all releases where one that matters could not be tried."""
    if lab.not_fetched and not lab.dlls:
        raise MachineError(
            f"No DirectML release could be fetched: {next(iter(lab.not_fetched.values()))}.\n"
            "Check the network and run the same command again, or name another --source."
        )
    conclusion = outcome.finding.conclusion
    own_is_broken = any(file.own for file in releases.unusable) and not question.bad
    if conclusion is Conclusion.NO_FAULT and own_is_broken:
        doubt = Doubt.ANCHOR_UNTESTED
    elif conclusion in (Conclusion.NO_FAULT, Conclusion.NEVER_WORKED) and lab.not_fetched:
        doubt = Doubt.NOT_FETCHED
    else:
        return outcome
    finding = replace(outcome.finding, conclusion=Conclusion.INCONCLUSIVE, doubt=doubt)
    return replace(outcome, finding=finding)


def _facts(lab: Lab, question: Question, outcome: Outcome) -> Facts:
    bench = lab.bench
    return Facts(
        question=question,
        outcome=outcome,
        trials=lab.trials(),
        reference=bench.reference,
        host=bench.space.host_facts,
        adapter=bench.adapter_name,
        driver=bench.adapter.driver,
        run_dir=bench.folder.path,
        dll_paths={release: dll.path for release, dll in lab.dlls.items()},
        arguments=bench.options.words(),
        own_setup=bench.options.places.own_setup(),
    )
