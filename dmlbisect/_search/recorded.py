"""Adds to a captured model's inputs the runs that went wrong, with what the program got."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path

from pydantic import TypeAdapter

from .._application.capture.runs import Run, files_of_runs, first_feeds, process_of, runs_in
from .._application.session_file import Recorded, SessionFile
from .._formats.verdict import Verdict
from .._model.inputs.arrays import Arrays
from .._model.inputs.read import Inputs, digest_of
from .._model.model import Model
from .._trial.codes import named_exit, named_hresult
from .._trial.runner import Runner
from .._trial.witness import Witness
from .._util import InputError, Version, counted, files, listed
from .screening import Screened, screened
from .testbed import Testbed


@dataclass(frozen=True)
class Testimony:
    """The inputs to replay, and the outputs that the program got for them."""

    about: SessionFile
    inputs: Inputs
    outputs: dict[int, Arrays] = field(default_factory=dict)  # by the number of a set

    def added_to(self, bed: Testbed) -> Testbed:
        """A cured model shares its original's recording, and is not held to what that one did."""
        about, case = self.about, bed.model_case
        if not about.recorded or about.recorded.model_sha256 != files.digest(case.model.path):
            return bed
        outputs = {
            number: {
                name: case.folder.tensor_path(case.folder.keep_array(array))
                for name, array in arrays.items()
                if name not in case.model.random_nodes
            }
            for number, arrays in self.outputs.items()
        }
        options = replace(about.options, together=bed.options.session.together)
        setup = options, {*_runtimes_of(about, bed)}, {*_dlls_of(about.recorded, bed)}
        witness = Witness(*setup, _failure_in(about), outputs)
        return replace(bed, case=replace(case, witness=witness))


def testimony_of(
    runner: Runner, model: Model, runtime: Version, about: SessionFile, inputs: Inputs
) -> Testimony:
    runs = [] if inputs.carry or inputs.generated else _kept_runs(model.path.parent, about)
    if not runs:
        return Testimony(about, inputs)
    places = {id(run): place for place, run in enumerate(runs)}
    first = [places[id(run)] for run in first_feeds(runs)]
    found = Screened({}, [], [], len(runs))
    if len(first) < len(runs):
        found = _screened_once(runner, model, runtime, about, runs, first)
    numbers, sets = {digest_of(each): n for n, each in enumerate(inputs.sets)}, [*inputs.sets]
    added, chosen = list[int](), dict[int, int]()
    for place in [*found.suspects(first), *first]:
        digest = digest_of(feed := runs[place].feed())
        if digest not in numbers and place not in first:
            numbers[digest] = len(sets)
            sets.append(feed)
            added.append(runs[place].place)
        if digest in numbers:
            chosen.setdefault(numbers[digest], place)
    notes = [*inputs.notes, *_notes(found, len(runs), added, len(inputs.sets))]
    outputs = {number: runs[place].outputs() for number, place in chosen.items()}
    return Testimony(about, replace(inputs, sets=sets, notes=notes), outputs)


def _runtimes_of(about: SessionFile, bed: Testbed) -> Iterator[str]:
    """The runtime of the trials stands in, unless it was named, or the user has moved to it."""
    theirs, installed = Version.find(about.onnxruntime or ""), bed.installed
    now = installed.onnxruntime if installed else None
    digits = 3 if installed and installed.exact else 2
    has_moved = theirs and now and theirs.numbers[:digits] != now.numbers[:digits]
    is_named = bed.options.ort or (bed.options.good and bed.options.axis.varies_runtime)
    yield from filter(None, [about.onnxruntime])
    if not (about.onnxruntime and (is_named or has_moved)):
        yield bed.home.loaded_release


def _dlls_of(recorded: Recorded, bed: Testbed) -> Iterator[str]:
    """The DLL of the trials stands in, unless it was named, or has replaced the program's."""
    file = Path(recorded.dll) if recorded.dll else None
    is_replaced = file and file.is_file() and files.digest(file) != recorded.dll_sha256
    yield from filter(None, [recorded.dll_sha256])
    if not (recorded.dll_sha256 and (bed.named_dll() or is_replaced)):
        yield str(bed.held().directml)


def _kept_runs(home: Path, about: SessionFile) -> list[Run]:
    assert about.recorded
    folder, sessions = home / about.recorded.folder, {*about.recorded.sessions}
    processes = {session.partition("/")[0] for session in sessions}
    try:
        own = (file for file in files_of_runs(folder) if process_of(file) in processes)
        runs = [run for run in runs_in(own) if run.session in sessions and run.is_kept]
    except (ValueError, LookupError):
        runs = []
    if len(runs) < about.recorded.kept:
        raise InputError(
            f"Runs of the program are missing from {folder}, or damaged.\n"
            'Capture it again, or set "recorded" to null in the session file to do without them.'
        )
    return runs


def _screened_once(
    runner: Runner,
    model: Model,
    runtime: Version,
    about: SessionFile,
    runs: Sequence[Run],
    first: Sequence[int],
) -> Screened:
    """Keep the result in the cache, so that each command on a capture gets the same inputs."""
    key = files.text_digest(about.recorded, runtime, version("dmlbisect"))[:32]
    file = runner.space.cache.home / "screened" / f"{key}.json"
    with suppress(OSError, ValueError):
        return TypeAdapter(Screened).validate_python(json.loads(file.read_bytes()))
    with runner.space.progress.working(f"Comparing {counted(len(runs), 'run')} with the CPU"):
        found = screened(runner, model, runtime, runs, first)
    if found.gaps or found.failed:
        files.write(file, json.dumps(asdict(found)).encode())
    return found


def _notes(found: Screened, count: int, added: Sequence[int], known: int) -> Iterator[str]:
    if found.count < count:
        yield (
            f"There was time to compare {found.count} of the program's {count} recorded runs with "
            "the CPU. Those most likely to fail went first."
        )
    if added:
        numbers = listed(map(str, range(known + 1, known + len(added) + 1)))
        which = f"{'runs' if added[1:] else 'run'} {listed(map(str, added))}"
        yield f"Of the program's runs, the most suspect were added: {which}, as inputs {numbers}."


def _failure_in(about: SessionFile) -> tuple[Verdict, str] | None:
    if not ((recorded := about.recorded) and recorded.failure):
        return None
    if recorded.failure == "error":
        error = named_hresult(recorded.error) or "an error"
        return Verdict.ERROR, f"raised {error} {recorded.where}"
    return Verdict.CRASH, f"died with {named_exit(recorded.exit_code or 0)} {recorded.where}"
