"""Opens a search: reads what the user brought, finds their setup, and makes the test case."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import psutil

from .._env.providers import CPU, DIRECTML
from .._env.releases import Releases, find_releases
from .._env.runtime import Runtime, choose_runtime, made_for, too_new
from .._env.sandbox.installed import Installed, find_installed
from .._env.sources.source import Unavailable
from .._env.workspace import Workspace, open_workspace
from .._faults.catalogue import faults_of
from .._faults.foresee import faults_in_file
from .._faults.result import KnownMatch
from .._model.inputs.arrays import npz_bytes
from .._model.inputs.read import Inputs, read_inputs
from .._model.model import Model, read_model
from .._search.axes import DEFAULT_AXIS
from .._search.options import RunOptions
from .._search.search import Search, held_setup
from .._trial.adapter import choose_adapter
from .._trial.case import TestCase, feeds_of
from .._trial.command import Command, read_command
from .._trial.compute import keep_inputs
from .._trial.log.folder import GENERATED, RunFolder
from .._trial.make_case import first_that_loads, make_case
from .._trial.pool import Feed
from .._trial.program import ProgramCase
from .._trial.reference import RUNS
from .._trial.runner import Runner
from .._trial.session_options import SessionOptions
from .._trial.setup import Setup
from .._trial.worker.protocol import Adapter
from .._util import files
from .._util.errors import InputError, MachineError
from .._util.progress import Progress
from .._util.text import counted
from .._util.version import Version
from .scan import releases_for


@dataclass(frozen=True)
class Brought:
    """What the user brought, read and found valid."""

    options: RunOptions
    model: Model | None
    inputs: Inputs
    known: Sequence[KnownMatch] = ()  # These have no say in a search or in its answer.


def read_brought(options: RunOptions, *, lone: bool) -> Brought:
    """A `lone` trial is a check."""
    if problem := options.problem(lone=lone):
        raise InputError(problem)
    if not options.model or options.command:
        return Brought(options, None, Inputs([], []))
    model, session = read_model(options.model), options.session
    session.require_fit(model)
    fixed, known = dict(session.free_dims), list[KnownMatch]()
    inputs = read_inputs(model, options.inputs, options.shapes, options.seed, fixed)
    session.require_sizes(model, inputs.sets)
    options.axis.check_inputs(model, inputs)
    if not lone and options.provider is DIRECTML:
        with suppress(InputError):
            faults = faults_of(*releases_for(options.dml, options.ort))
            known = faults_in_file(model.path, faults, fixed)
    return Brought(options, model, inputs, known)


def known_fault_lines(brought: Brought) -> Iterator[str]:
    for found in brought.known:
        odds = "" if found.certain else f" It shows only if {found.only_if}."
        where = counted(len(found.nodes), "node")
        yield f"Known fault {found.fault}, at {where}: {found.why}{odds}"


@contextmanager
def open_search(
    options: RunOptions, progress: Progress, *, lone: bool = False, reusing: bool = False
) -> Iterator[Search]:
    """All that can be refused is refused before any large download."""
    brought = read_brought(options, lone=lone)
    for line in known_fault_lines(brought):
        progress.say(line)
    if options.model and not options.inputs and (npz := options.model.with_suffix(".npz")).exists():
        progress.say(f"{npz} lies beside the model, and is used only if --inputs names it.")
    with (
        open_workspace(options.places, progress, options.provider) as space,
        Opener(space, options, lone=lone).search(brought, reusing=reusing) as search,
    ):
        yield search


class Opener:
    """Finds the user's setup and the releases once, for any number of searches."""

    def __init__(self, space: Workspace, options: RunOptions, *, lone: bool) -> None:
        space.host.missing()
        self._space, self._lone, self._said = space, lone, set[str]()
        text = options.command
        self._command = read_command(text, options.places, space.scratch) if text else None
        self._installed = self._command.installed if self._command else _installed(space)
        self._releases = _releases(space, options, self._installed, lone=lone)
        self._adapters: list[Adapter] = []
        self._runtimes: dict[object, Runtime | None] = {}

    @cached_property
    def runner(self) -> Runner:
        return Runner(self._space, self._releases.catalog)

    @contextmanager
    def search(self, brought: Brought, *, reusing: bool = False) -> Iterator[Search]:
        """With `reusing`, one worker does all the work on the CPU."""
        space, lone, installed, releases = self._space, self._lone, self._installed, self._releases
        options, model, inputs = brought.options, brought.model, brought.inputs
        if (needs := model and (model.ir_version, model.opset)) not in self._runtimes:
            self._runtimes[needs] = _runtime(space, options, model, installed, self._command)
        runtime = self._runtimes[needs]
        usual = space.scratch / "run" if lone else options.usual_folder(model, inputs)
        with RunFolder.open(options.out or usual, space.progress) as folder:
            if not lone:
                folder.drop_result()
            if installed and releases.own:
                self._say(f"DirectML {releases.own}: yours, from {installed.where}")
            if options.bad and not options.axis.varies_runtime:  # That DLL is tried first.
                space.prefetcher(releases.catalog).expect([options.bad])
            if inputs.generated and (options.out or not lone):
                files.write(saved := folder.path / GENERATED, npz_bytes(inputs.sets[0]))
                inputs = replace(inputs, notes=[*inputs.notes, f"The inputs are saved as {saved}."])
            for note in inputs.notes:
                space.progress.say(note)
            runner, home = self.runner, self._home(options, runtime)
            runner.session_timeout = options.session_timeout or runner.session_timeout
            case: TestCase | ProgramCase
            if self._command:
                given = str(options.command), self._command, options.model, options.inputs
                case = ProgramCase(space, folder, *given, options.timeout)
            else:
                assert model
                assert runtime
                if reusing:
                    runner.reuse_for_references(runtime.version)
                kept = keep_inputs(folder, inputs.sets)
                make = partial(make_case, runner, folder, model, kept)
                make = partial(make, tolerance=options.tolerance, time_limit=options.timeout)
                good_setups = _good_setups(runner, options, model, home)
                with self._first_trial(brought, home, feeds_of(folder, kept, RUNS), reusing):
                    case = first_that_loads(runner, model, runtime, good_setups, make)
                if not (record := case.reference.record).directml:
                    home = replace(home, onnxruntime=record.onnxruntime)
            adapters, axis = self._adapters, options.axis
            yield Search(options, runner, case, inputs, releases, installed, adapters, home, axis)

    def _first_trial(
        self, brought: Brought, home: Setup, feeds: Sequence[Feed], reusing: bool
    ) -> AbstractContextManager[None]:
        """Start the first trial beside the reference, where it is known and both fit in memory.

        A trial under --timeout has to be watched from its start.
        """
        options, model, releases = brought.options, brought.model, self._releases
        assert model
        needed = sum(part.stat().st_size for part in model.parts) * 8
        plain = options.axis.name == DEFAULT_AXIS and not (options.span or releases.unusable)
        fits = needed < psutil.virtual_memory().available and not model.random_nodes
        if reusing or options.timeout or not (plain and fits):
            return nullcontext()

        def first() -> Setup:
            if self._lone:
                return held_setup(self._space, options, releases, home)
            newest = max(releases.catalog.versions)
            own = releases.own if releases.own and not options.good else None
            return replace(home, directml=str(options.bad or own or newest))

        return self.runner.beside_reference(first, [(model.path, feeds)])

    def _home(self, options: RunOptions, runtime: Runtime | None) -> Setup:
        """Return the user's setup without a DLL."""
        space, theirs = self._space, self._installed.onnxruntime if self._installed else None
        own = runtime.version if runtime else theirs
        if runtime:
            self._say(f"onnxruntime {own}: {runtime.why}")
        space.prepare_host()
        if not self._adapters:
            with space.progress.working("Looking for the GPU"):
                self._adapters = self.runner.adapters(runtime.version if runtime else None)
        native, known = bool(self._installed and self._installed.is_native), theirs or own
        adapter, why = choose_adapter(
            self._adapters, options.adapter, known or Version(()), native=native
        )
        if self._command:
            self._say(f"The command chooses its own GPU. DMLBISECT_ADAPTER is {adapter.index}.")
        elif options.provider is not CPU:
            name = space.host_facts.real_adapter or adapter.name
            self._say(f"Adapter {adapter.index}, {name}: {why}")
        provider = options.provider.key
        return Setup(str(own or ""), None, adapter, provider=provider, own=options.session)

    def _say(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            self._space.progress.say(line)


def _good_setups(runner: Runner, options: RunOptions, model: Model, home: Setup) -> Iterator[Setup]:
    """Yield the setups that --good stands for. The user's runtime may be too new for that DLL."""
    if not (options.good and options.provider is DIRECTML):
        return
    if options.axis.varies_runtime:
        yield replace(home, own=SessionOptions())
        return
    older = None if options.ort else made_for(runner.space, options.good)
    for each in [home.runtime, *([older] if older and older < home.runtime else [])]:
        if not too_new(model, each):
            setup = replace(home, onnxruntime=str(each), directml=str(options.good))
            setup = replace(setup, own=SessionOptions())
            try:
                runner.installations.dll(setup)
            except Unavailable as problem:
                raise MachineError(
                    f"DirectML {options.good} can't give the reference: {problem}.\n"
                    "Check the network and run this again, or name another --source or --good."
                ) from None
            yield setup


def _runtime(
    space: Workspace,
    options: RunOptions,
    model: Model | None,
    installed: Installed | None,
    command: Command | None,
) -> Runtime | None:
    """Choose the onnxruntime release, or return None for a program that brings its own."""
    if command and command.program:
        if options.ort:
            raise InputError("--command runs on your own onnxruntime.\nLeave --ort out.")
        return None
    if options.axis.varies_runtime and options.good and not options.ort:
        # A good wheel's CPU is the one that the user trusts.
        return choose_runtime(space, model, str(options.good), installed, "--good")
    return choose_runtime(space, model, options.ort, installed)


def _installed(space: Workspace) -> Installed | None:
    if space.provider is not DIRECTML:
        return None
    return find_installed(space.places.python, space.places.app_dir, space.scratch)


def _releases(
    space: Workspace, options: RunOptions, installed: Installed | None, *, lone: bool
) -> Releases:
    """Find the DLLs. The sources are asked only if the DLL varies, or one of theirs is named."""
    axis, varied = options.axis, options.axis.varies_dll and not lone
    releases = find_releases(space, installed, ask=varied)
    if options.dml and options.dml not in releases.catalog.versions:
        releases = find_releases(space, installed)
    catalog = releases.catalog
    # A --dll that was meant to be the release, and is broken, is untestable and not unknown.
    if options.dml and (catalog.versions or not lone):
        catalog.require("--dml", options.dml)
    if varied and not axis.varies_runtime:
        if not catalog.versions:
            given = "; ".join(f"{file.path}: {file.reason}" for file in releases.unusable)
            raise InputError(f"There is no DLL to try ({given}).\nGive whole x64 DirectML.dlls.")
        for flag, version in (("--good", options.good), ("--bad", options.bad)):
            if version:
                catalog.require(flag, version)
    held = not (lone or varied or options.dml)
    if held and (file := releases.broken) and not (file.own and axis.varies_runtime):
        raise InputError(f"{file.path}: {file.reason}.\nName a release with --dml.")
    return releases
