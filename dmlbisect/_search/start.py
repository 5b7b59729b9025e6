"""What every axis starts from: the user's setup, and a lab for trials of what they brought."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from .._env.pe import dll_version
from .._env.providers import DIRECTML
from .._env.releases import Releases, find_releases
from .._env.runtime import Runtime, choose_runtime, made_for, too_new
from .._env.sandbox.installed import Installed, find_installed
from .._env.sources.catalog import loose
from .._env.sources.source import Unavailable
from .._env.workspace import Workspace, open_workspace
from .._model.inputs.arrays import npz_bytes
from .._model.inputs.read import Inputs, read_inputs
from .._model.inputs.resize import size_of
from .._model.model import Model, read_model
from .._report.words.scene import Scene
from .._trial.adapter import choose_adapter
from .._trial.case import Bench, set_up_bench
from .._trial.command import Command, read_command
from .._trial.kit import Kit
from .._trial.lab import Lab, Rig
from .._trial.log.folder import GENERATED, RunFolder
from .._trial.pool import bare_python, known_adapters
from .._trial.program import ProgramRig
from .._trial.setup import Setup
from .._trial.trial import ModelRig
from .._trial.worker.protocol import Adapter
from .._util import files
from .._util.errors import InputError, MachineError
from .._util.progress import Progress
from .._util.version import Version
from .options import Options

RUNS = Path("dmlbisect-runs")


@dataclass(frozen=True)
class Study:
    options: Options
    lab: Lab
    releases: Releases
    installed: Installed | None
    home: Setup  # the user's, but for the DLL
    bench: Bench | None  # None for the user's own program
    inputs: Inputs

    @property
    def model_bench(self) -> Bench:
        assert self.bench
        return self.bench

    def scene(self, setup: Setup) -> Scene:
        lab, options = self.lab, self.options
        return Scene(
            axis=lab.axis,
            setup=setup,
            trials=lab.trials(),
            reference=self.bench.reference if self.bench else None,
            host=lab.space.host_facts,
            run_dir=lab.folder.path,
            arguments=options.words(),
            steering=options.axis_words(),
            sought=options.fault,
            own_setup=options.places.own_setup(),
            input_notes=self.inputs.notes,
        )

    def named_dll(self) -> str | None:
        """--dml, or else the one --dll."""
        release = self.options.dml or next(iter(self.releases.given), None)
        return str(release) if release else None

    def held(self) -> Setup:
        """With the DLL that was named, or else the user's, or else the wheel's own."""
        release = self.named_dll() or self.releases.own
        if release is None and self.options.provider is DIRECTML:
            release = self.offer_dll_of(Version.parse(self.home.onnxruntime))
        return replace(self.home, directml=str(release) if release else None)

    def offer_dll_of(self, wheel: Version) -> Version:
        offer = loose(self.lab.space.sandboxes.get(wheel).own_dll, "the wheel")
        self.lab.catalog.prefer(offer)
        return offer.version


@contextmanager
def open_study(options: Options, progress: Progress, *, lone: bool = False) -> Iterator[Study]:
    """All that can be refused is refused before any large download. A `lone` trial is a check."""
    model = read_model(options.model) if options.model and not options.command else None
    inputs = Inputs([], [])
    if model:
        inputs = read_inputs(model, options.inputs, options.shapes, options.seed)
    if model and options.axis.startswith("dim:"):
        for each in inputs.sets:
            size_of(model, each, options.axis.removeprefix("dim:"))
    places = options.places
    with open_workspace(places, progress, options.provider) as space:
        space.host.missing()
        command = read_command(options.command, places, space.scratch) if options.command else None
        installed = command.installed if command else _installed(space)
        releases = _releases(space, options, installed, lone=lone)
        runtime = _runtime(space, options, model, installed, command)
        usual = space.scratch / "run" if lone else default_folder(options, model, inputs)
        with RunFolder.open(options.out or usual, progress) as folder:
            if not lone:
                folder.drop_result()
            if installed and releases.own:
                progress.say(f"DirectML {releases.own}: yours, from {installed.where}")
            if options.axis == "directml" and options.bad:  # it is tried first
                space.prefetcher(releases.catalog).expect([options.bad])
            if inputs.generated and (options.out or not lone):
                files.write(saved := folder.path / GENERATED, npz_bytes(inputs.sets[0]))
                inputs = replace(inputs, notes=[*inputs.notes, f"The inputs are saved as {saved}."])
            for note in inputs.notes:
                progress.say(note)
            rig: Rig
            if command:
                rig, bench = ProgramRig(space, folder, options, command), None
                own = runtime.version if runtime else installed and installed.onnxruntime
                adapters = known_adapters(space, bare_python(space))
                adapter, _ = choose_adapter(adapters, options.adapter, own or Version(()))
            else:
                assert model
                assert runtime
                good = partial(_good_kits, space, options, releases, model, runtime.version)
                bench = set_up_bench(
                    space, folder, options, model, inputs.sets, runtime, installed, good
                )
                rig, own, adapter = ModelRig(bench), bench.runtime, bench.adapter
            lab = Lab(space, folder, rig, releases.catalog, options.axis)
            lab.given_good = str(options.good) if options.good else None
            home = Setup(str(own or ""), None, adapter, provider=options.provider.key)
            yield Study(options, lab, releases, installed, home, bench, inputs)


def _good_kits(
    space: Workspace,
    options: Options,
    releases: Releases,
    model: Model,
    runtime: Version,
    adapter: Adapter,
) -> Iterator[Kit]:
    """The setups that --good stands for. The user's runtime may be too new for that DLL."""
    if not (options.good and options.provider is DIRECTML):
        return
    if options.axis != "directml":
        own = space.sandboxes.get(runtime).own_dll
        yield Kit(Setup(str(runtime), None, adapter), space.store.add(own, dll_version(own)))
        return
    try:
        dll = space.prefetcher(releases.catalog).fetch(options.good)
    except Unavailable as problem:
        raise MachineError(
            f"DirectML {options.good} could not be fetched: {problem}.\n"
            "Check the network and run this again, or name another --source."
        ) from None
    older = None if options.ort else made_for(space, options.good)
    for each in [runtime, *([older] if older and older < runtime else [])]:
        if not too_new(model, each):
            yield Kit(Setup(str(each), str(options.good), adapter), dll)


def _runtime(
    space: Workspace,
    options: Options,
    model: Model | None,
    installed: Installed | None,
    command: Command | None,
) -> Runtime | None:
    """None for a program that brings its own."""
    if command and command.program:
        if options.ort:
            raise InputError("--command runs on your own onnxruntime.\nLeave --ort out.")
        return None
    if options.axis in ("ort", "wheel") and options.good and not options.ort:
        # A good wheel's CPU is the one that the user trusts.
        return choose_runtime(space, model, str(options.good), installed, "--good")
    return choose_runtime(space, model, options.ort, installed)


def default_folder(options: Options, model: Model | None, inputs: Inputs) -> Path:
    """The same for the same model and inputs, so that a repeated command finds its log."""
    stem, mark = "command", files.text_digest(options.command)
    if model and options.model:
        stem = options.model.stem
        mark = files.text_digest(model.sha256, inputs.digest)
    axis = options.axis if options.provider is DIRECTML else options.provider.key
    name = f"{stem[:40]}-{mark[:8]}" + ("" if axis == "directml" else f"-{axis[:24]}")
    return RUNS / re.sub(r"[^A-Za-z0-9_-]+", "_", name)


def _installed(space: Workspace) -> Installed | None:
    if space.provider is not DIRECTML:
        return None
    return find_installed(space.places.python, space.places.app_dir, space.scratch)


def _releases(
    space: Workspace, options: Options, installed: Installed | None, *, lone: bool
) -> Releases:
    """The sources are asked only if the DLL is to vary, or one of theirs is named."""
    varied = options.axis in ("directml", "wheel") and not lone
    releases = find_releases(space, installed, ask=varied)
    if options.dml and options.dml not in releases.catalog.versions:
        releases = find_releases(space, installed)
    catalog = releases.catalog
    # A --dll that was meant to be the release, and is broken, is untestable and not unknown.
    if options.dml and (catalog.versions or not lone):
        catalog.require("--dml", options.dml)
    if options.axis == "directml" and varied:
        if not catalog.versions:
            given = "; ".join(f"{file.path}: {file.reason}" for file in releases.unusable)
            raise InputError(f"There is no DLL to try ({given}).\nGive whole x64 DirectML.dlls.")
        for flag, version in (("--good", options.good), ("--bad", options.bad)):
            if version:
                catalog.require(flag, version)
    held = not (lone or varied or options.dml)
    if held and (file := releases.broken) and not (file.own and options.axis == "ort"):
        raise InputError(f"{file.path}: {file.reason}.\nName a release with --dml.")
    return releases
