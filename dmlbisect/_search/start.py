"""Makes a testbed for each model: reads its inputs, finds the setup, and computes a reference."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

import psutil

from .._application.command import Command, read_command
from .._application.session_options import SessionOptions
from .._application.steps import ModelState
from .._env.places import Places
from .._env.providers import CPU, DIRECTML
from .._env.releases import Releases, find_releases
from .._env.runtime import Runtime, choose_runtime, made_for, too_new
from .._env.sandbox.installed import Installed, find_installed
from .._env.sources.source import Unavailable
from .._env.workspace import Workspace, open_workspace
from .._faults.catalogue import faults_of
from .._faults.fault import OWNERS, KnownFault
from .._faults.foresee import as_matches
from .._faults.reach import Reaching
from .._faults.releases import releases_for
from .._formats.scan import UNKNOWN_SHAPE, KnownMatch
from .._judge.make_case import first_that_loads, make_case
from .._judge.reference import DoesNotFinish, RefusesInputs, keep_inputs
from .._judge.rollout import require_sharing, rolled_out
from .._model.inputs.arrays import npz_bytes
from .._model.inputs.read import Inputs
from .._model.model import Model
from .._trial.adapter import choose_adapter
from .._trial.case import TestCase, feeds_of
from .._trial.feeds import Feed
from .._trial.log.folder import GENERATED, RunFolder
from .._trial.log.kept import kept_folder, share_work
from .._trial.program import ProgramCase
from .._trial.reference import RUNS
from .._trial.runner import Runner
from .._trial.setup import OwnRuntime, ReferenceSource, Setup
from .._util import InputError, MachineError, Progress, Version, counted, files
from .._util.text import given_by
from .._worker.protocol import Adapter
from .axes import DEFAULT_AXIS, axis_named
from .foreseen import reaching
from .inputs import inputs_of, sizes_to_try, telling
from .members import Member
from .options import RunOptions
from .recorded import testimony_of
from .testbed import Testbed, held_setup


@dataclass(frozen=True)
class _Loaded:
    """A model and its inputs, read and found valid."""

    member: Member
    inputs: Inputs
    reach: Reaching | None = None


@contextmanager
def open_testbeds(
    members: Sequence[Member], progress: Progress
) -> Iterator[list[tuple[Member, Testbed]]]:
    """Open a testbed for each member that can have one. Bad input is refused before a download."""
    ready, opened = list[_Loaded](), list[tuple[Member, Testbed]]()
    for member in (member for member in members if not member.error):
        with member.guarded(progress):
            ready.append(_load(member, progress))
    with ExitStack() as stack:
        if ready:
            first = ready[0].member.options
            space = stack.enter_context(open_workspace(first.places, progress, first.provider))
            factory = _TestbedFactory(space, first, is_alone=len(ready) == 1)
            for each in ready:
                with each.member.guarded(progress):
                    opened.append((each.member, stack.enter_context(factory.open(each))))
        yield opened


def cpu_build_of(space: Workspace, runtime: Version, why: str) -> str | None:
    """Name the CPU build of the same series as --ort would, if there is one for this Python."""
    uv, series = replace(space.uv, provider=CPU), f"==1.{runtime.numbers[1]}.*"
    found = None if space.places.offline else uv.newest(series, sys.version_info.minor)
    return given_by(why, found) if found else None


def on_the_cpu(member: Member, ort: str | None = None) -> Member:
    """Return the member for this system's own CPU build of onnxruntime, which needs no host."""
    options = member.options
    plain = replace(
        options.session.alone, config=(), provider=(), optimisation=None, io_binding=False
    )
    on_cpu = replace(
        options,
        places=Places(offline=options.places.offline, cache=options.places.cache),
        axis=axis_named("ort"),
        provider=CPU,
        dml=None,
        ort=ort,
        good=None,
        adapter=None,
        out=None,
        session=plain,
    )
    return replace(member, options=on_cpu)


def _load(member: Member, progress: Progress) -> _Loaded:
    if not (model := member.model):
        return _Loaded(member, Inputs([], []))
    member.options.session.require_names([model])  # Its session file may have added some.
    inputs, options = inputs_of(member, model, progress), member.options
    options.axis.check_inputs(model, inputs)
    is_scanned = options.searches or inputs.generated
    reach = reaching(model, _faults_for(options), options.session) if is_scanned else None
    known = _known(options, reach)
    for found in (each for each in known if each.only_if != UNKNOWN_SHAPE):
        odds = "" if found.certain else f" It shows only if {found.only_if}."
        where, whose = counted(len(found.nodes), "node"), OWNERS[found.owner]
        progress.say(
            f"{member.prefix}Known fault {found.fault}, at {where}: {found.why}{odds} {whose}"
        )
    return _Loaded(member, inputs, reach)


def _faults_for(options: RunOptions) -> list[KnownFault]:
    """Return the faults of the releases that are named, or else of the last ones."""
    releases = releases_for(options.dml, options.ort)
    return faults_of(*releases, shared=options.session.shares_buffers)


def _known(options: RunOptions, reach: Reaching | None) -> list[KnownMatch]:
    """Return the known faults that a search tells of, and starts from."""
    is_told = reach and options.searches and options.provider is DIRECTML
    return as_matches(reach.found, str(options.model)) if reach and is_told else []


class _TestbedFactory:
    """Finds the user's setup and the releases once, for any number of models."""

    def __init__(self, space: Workspace, options: RunOptions, *, is_alone: bool) -> None:
        """Find them by the first model's `options`. `is_alone` says that there is no other."""
        if not (space.host.missing() or options.searches):  # A search may be all in its log.
            space.host.warm_up()
        self._space, self._is_alone, self._say = space, is_alone, space.progress.say_once
        text = options.command
        self._command = read_command(text, options.places, space.scratch) if text else None
        self._installed = self._command.installed if self._command else _installed(space)
        self._releases = _releases(space, options, self._installed)
        self._runner = Runner(space, self._releases.catalog, options.session_timeout)
        self._library = None if options.ort or self._command else self._own_runtime()
        self._adapters: list[Adapter] = []
        self._runtimes: dict[object, Runtime | None] = {}

    @contextmanager
    def open(self, loaded: _Loaded) -> Iterator[Testbed]:
        space, runner = self._space, self._runner
        installed, releases = self._installed, self._releases
        member, inputs = loaded.member, loaded.inputs
        options, model = member.options, member.model
        known = _known(options, loaded.reach)
        if (needs := model and (model.ir_version, model.opset)) not in self._runtimes:
            self._runtimes[needs] = _runtime(space, options, model, installed, self._command)
        runtime = self._runtimes[needs]
        testimony = None
        if model and runtime and options.captured:
            testimony = testimony_of(runner, model, runtime.version, options.captured, inputs)
            inputs = testimony.inputs
        with self._folder(member, inputs) as folder:
            if installed and releases.own:
                self._say(f"DirectML {releases.own}: yours, from {installed.where}")
            if installed and installed.passed_over and not installed.loaded:
                self._say(installed.why_passed_over)
            if options.bad and not options.axis.varies_runtime:  # That DLL is tried first.
                space.prefetcher(releases.catalog).expect([options.bad])
            home = self._home(options, runtime)
            bed = partial(
                Testbed,
                options,
                space,
                runner,
                known=known,
                releases=releases,
                installed=installed,
                adapters=self._adapters,
                axis=options.axis,
            )
            if self._command:
                given = str(options.command), self._command, options.model, options.inputs
                program = ProgramCase(
                    space, folder, *given, options.timeout, options.axis.varies_runtime
                )
                yield bed(program, inputs, home=home)
                return
            assert model
            assert runtime
            sizes = sizes_to_try(model, options, inputs, loaded.reach) if loaded.reach else [inputs]
            case_of = partial(self._case, member, folder, home, runtime)
            inputs, case = _first_that_fits(sizes, case_of)
            inputs, case = telling(model, options, inputs, case, case_of)
            if inputs.generated and (options.out or options.searches):
                files.write(saved := folder.path / GENERATED, npz_bytes(inputs.sets[0]))
                inputs = replace(inputs, notes=[*inputs.notes, f"The inputs are saved as {saved}."])
            for note in inputs.notes:
                space.progress.say(member.prefix + note)
            if not (record := case.reference.record).directml:
                home = replace(home, onnxruntime=record.onnxruntime)
            made = bed(case, inputs, home=home)
            yield testimony.added_to(made) if testimony and options.provider is DIRECTML else made

    def _own_runtime(self) -> OwnRuntime | None:
        """Load the application's onnxruntime DLL once, and learn its release."""
        if not (self._installed and (library := self._installed.library)):
            return None
        try:
            version = self._runner.version_of(library)
        except Unavailable as problem:
            self._say(f"{library} can't be used, so the nearest wheel stands in for it: {problem}")
            return None
        release = Version.parse(".".join(re.findall(r"\d+", version)[:3]))
        self._installed = replace(self._installed, onnxruntime=release, exact=True)
        return OwnRuntime(str(library), files.digest(library), version, "")

    @contextmanager
    def _folder(self, member: Member, inputs: Inputs) -> Iterator[RunFolder]:
        """Open the run folder, or else the one in the cache where `check` and `fix` work."""
        options, model, space = member.options, member.model, self._space
        home = space.cache.home
        if options.out or options.searches:
            opened = RunFolder.open(
                options.out or options.usual_folder(model, inputs), space.progress
            )
        else:
            about = (model.sha256, model.path, inputs.digest) if model else (options.command,)
            opened = kept_folder(home, (*about, member.name), space.progress)
        with opened as folder:
            if options.searches:
                folder.drop_result()
            if model:
                share_work(home, (model.sha256, inputs.digest), folder)
            yield folder

    def _case(
        self, member: Member, folder: RunFolder, home: Setup, runtime: Runtime, inputs: Inputs
    ) -> TestCase:
        space, runner, options, model = self._space, self._runner, member.options, member.model
        assert model
        tensors, carry = keep_inputs(folder, inputs.sets), inputs.carry

        def make(source: ReferenceSource) -> TestCase:
            variants, limits = space.variants(model), (options.tolerance, options.timeout)
            steps = (
                rolled_out(runner, source, folder, variants, model, tensors, carry)
                if carry
                else tensors
            )
            with self._first_trial(options, model, home, feeds_of(folder, steps, RUNS, carry)):
                given = model, steps, source, *limits, carry
                return make_case(runner, folder, *given)

        good_setups = _good_setups(space, runner, options, model, home)
        case = first_that_loads(space, runner, model, runtime, good_setups, make)
        if options.session.shares_buffers and (
            pairs := ModelState.of(model, options.session).pairs
        ):
            require_sharing(case, pairs)
        return case

    def _first_trial(
        self, options: RunOptions, model: Model, home: Setup, feeds: Sequence[Feed]
    ) -> AbstractContextManager[None]:
        """Start the first trial beside the reference, where it is known and both fit in memory.

        A trial under --timeout has to be watched from its start.
        """
        releases = self._releases
        needed = sum(part.stat().st_size for part in model.parts) * 8
        plain = options.axis.name == DEFAULT_AXIS and not (options.span or releases.unusable)
        fits = needed < psutil.virtual_memory().available and not model.random_nodes
        if self._space.places.packed or options.timeout or not (self._is_alone and plain and fits):
            return nullcontext()

        def first() -> Setup:
            if not options.searches:
                return held_setup(self._space, options, releases, home)
            newest = max(releases.catalog.versions)
            own = releases.own if releases.own and not options.good else None
            return replace(home, directml=str(options.bad or own or newest))

        return self._runner.beside_reference(first, [(model.path, feeds)])

    def _home(self, options: RunOptions, runtime: Runtime | None) -> Setup:
        """Return the user's setup without a DLL."""
        space, theirs = self._space, self._installed.onnxruntime if self._installed else None
        own = runtime.version if runtime else theirs
        library = self._library and replace(self._library, wheel=str(own))
        if library and options.axis.varies_runtime and library.version != library.wheel:
            library = None  # It would go by the name of another release.
        if library:
            cpu = f"The CPU's outputs come from the wheel {own}."
            self._say(f"onnxruntime {library.version}: yours, {library.path}. {cpu}")
        elif runtime:
            self._say(f"onnxruntime {own}: {runtime.why}")
        real = space.prepare_host().real_adapter
        if not self._adapters:
            with space.progress.working("Looking for the GPU"):
                self._adapters = self._runner.adapters(runtime.version if runtime else None)
        native, known = bool(self._installed and self._installed.is_native), theirs or own
        adapter, why = choose_adapter(
            self._adapters, options.adapter, known or Version(()), native=native, real_name=real
        )
        if self._command:
            self._say(f"The command chooses its own GPU. DMLBISECT_ADAPTER is {adapter.index}.")
        elif options.provider is not CPU:
            self._say(f"Adapter {adapter.index}, {real or adapter.name}: {why}")
        provider = options.provider.key
        home = Setup(str(own or ""), None, adapter, provider=provider, own=options.session)
        return replace(home, own_runtime=library)


def _good_setups(
    space: Workspace, runner: Runner, options: RunOptions, model: Model, home: Setup
) -> Iterator[Setup]:
    """Yield the setups that --good stands for. The user's runtime may be too new for that DLL."""
    if not (options.good and options.provider is DIRECTML):
        return
    plain = replace(home, own=SessionOptions())
    if options.axis.varies_runtime:
        yield plain
        return
    older = None if options.ort else made_for(space, options.good)
    for each in [home.runtime, *([older] if older and older < home.runtime else [])]:
        if not too_new(model, each):
            setup = replace(plain, onnxruntime=str(each), directml=str(options.good))
            try:
                runner.dll(setup)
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
    if space.provider is not DIRECTML or (space.places.packed and not space.places.app_dir):
        return None
    found = find_installed(space.places.python, space.places.app_dir, space.scratch)
    return replace(found, loaded=space.places.loaded_dll) if found else None


def _releases(space: Workspace, options: RunOptions, installed: Installed | None) -> Releases:
    """Find the DLLs. The sources are asked only if the DLL varies, or one of theirs is named."""
    axis, varied = options.axis, options.axis.varies_dll and options.searches
    releases = find_releases(space, installed, ask=varied)
    if options.dml and options.dml not in releases.catalog.versions:
        releases = find_releases(space, installed)
    catalog = releases.catalog
    # A --dll that was meant to be the release, and is broken, is untestable and not unknown.
    if options.dml and (catalog.versions or options.searches):
        catalog.require("--dml", options.dml)
    if varied and not axis.varies_runtime:
        if not catalog.versions:
            given = "; ".join(f"{file.path}: {file.reason}" for file in releases.unusable)
            raise InputError(f"There is no DLL to try ({given}).\nGive whole x64 DirectML.dlls.")
        for flag, version in (("--good", options.good), ("--bad", options.bad)):
            if version:
                catalog.require(flag, version)
    held = options.searches and not (varied or options.dml)
    if held and (file := releases.broken) and not (file.own and axis.varies_runtime):
        raise InputError(f"{file.path}: {file.reason}.\nName a release with --dml.")
    return releases


def _first_that_fits(
    sizes: Iterable[Inputs], case_of: Callable[[Inputs], TestCase]
) -> tuple[Inputs, TestCase]:
    """Return the first of the `sizes` that the CPU takes, with its case, or raise why not."""
    refusals: list[Exception] = []
    for inputs in sizes:
        try:
            return inputs, case_of(inputs)
        except (RefusesInputs, DoesNotFinish) as refusal:
            refusals.append(refusal)
    raise refusals[0]
