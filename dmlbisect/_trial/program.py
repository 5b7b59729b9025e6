"""Trials of the user's own program."""

import itertools
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from .._application.command import Command, spelled_for
from .._env.sandbox.theirs import PrivateCopy
from .._env.workspace import Workspace
from .._formats.verdict import Verdict
from .._util import InputError, files
from .._worker.protocol import Program
from .codes import named_exit
from .evidence import last_words
from .exits import asks_to_stop, examine_program
from .installations import Installations
from .log.answer import AnswerRecord
from .log.folder import RunFolder
from .log.records import TrialRecord
from .runtime_swap import runtime_file
from .setup import Setup

_DEFAULT_TIMEOUT = 600


class ProgramCase:
    """The user's own program, which takes the place of a `TestCase` and is judged by its exit."""

    def __init__(
        self,
        space: Workspace,
        folder: RunFolder,
        text: str,
        command: Command,
        model: Path | None,
        inputs: Sequence[str],
        time_limit: float | None,
        swaps_runtime: bool = False,
    ) -> None:
        self._swaps_runtime, self._runtimes = swaps_runtime, dict[str, Path]()
        self.folder, self.timeout = folder, time_limit or _DEFAULT_TIMEOUT
        self._space, self._command = space, command
        self._given = {"MODEL": model, "INPUTS": Path(inputs[0]) if inputs else None}
        named = [*command.files, *filter(None, [model, *map(Path, inputs)])]
        self._subject = text, Path.cwd(), [files.digest(f) for f in named if f.is_file()]

    def key_parts(self, setup: str | None, baseline: str | None, host: str) -> list[object]:
        return [
            *self._subject,
            setup,
            host,
            self.timeout,
            *(["swapped"] if self._swaps_runtime else []),
        ]

    def replayable(self, key: str, setup: Setup, session_timeout: float) -> list[TrialRecord]:
        """Return the trials of a run that was cut short. After a finished one, files may differ."""
        backwards = reversed(self.folder.records)
        recent = itertools.takewhile(lambda r: not isinstance(r, AnswerRecord), backwards)
        return [
            record
            for record in reversed(list(recent))
            if isinstance(record, TrialRecord) and record.key == key
            if self.examined(record)[0] is not Verdict.UNTESTABLE
        ]

    def able_to_run(self, setup: Setup) -> "ProgramCase":
        """Return this case, or raise `Unavailable` if the program can't have that runtime."""
        self._runtime(setup)
        return self

    def _runtime(self, setup: Setup) -> Path | None:
        """Return the file of onnxruntime that the program has to load, if that is swapped."""
        if self._swaps_runtime and setup.onnxruntime not in self._runtimes:
            file = runtime_file(self._space, self._command, setup.runtime)
            self._runtimes[setup.onnxruntime] = file
        return self._runtimes.get(setup.onnxruntime)

    def require_valid(self, record: TrialRecord) -> None:
        if (
            (ending := record.ending)
            and (code := ending.report.program_exit)
            and asks_to_stop(code)
        ):
            raise InputError(
                f"The command ended with {named_exit(code)} on {record.setup.provider_name}"
                f"{last_words(ending)}\nA code above 127 stops the search. Have it exit with 0 "
                "for good, 1 for bad and 125 to skip."
            )

    def examined(self, record: TrialRecord) -> tuple[Verdict, str]:
        assert record.ending
        assert record.dll_sha256
        runtime = self._runtime(record.setup)
        runtime_sha256 = files.digest(runtime) if runtime else None
        return examine_program(record.ending, record.dll_sha256, runtime_sha256)

    @cached_property
    def _copies(self) -> list[PrivateCopy]:
        space, command = self._space, self._command
        ours = [space.cache.home, self.folder.path]
        with space.progress.working("Making a private copy of your files"):
            return [
                PrivateCopy.of(
                    theirs,
                    space.scratch / "theirs" / theirs.name,
                    ours,
                    application=theirs == command.folder,
                )
                for theirs in [*command.packages, *filter(None, [command.folder])]
            ]

    def program(self, installations: Installations, setup: Setup) -> Program:
        """Put the setup's DLL into the private copies, and return what the worker has to start."""
        command, there, dll = self._command, self._space.host.path, installations.dll(setup)
        assert dll
        name = runtime.name if (runtime := self._runtime(setup)) else ""
        for copy in self._copies:
            copy.swap(dll.path)
        if command.program:
            program, paths = command.program, [c.folder.parent for c in self._copies]
            paths = paths[:1] if command.packages else []
            if runtime and command.folder:
                assert command.installed
                assert command.installed.library
                name = (own := command.installed.library.resolve()).name
                PrivateCopy.put(runtime, self._copies[-1].twin_of(own))
            elif runtime:
                PrivateCopy.put(dll.path, runtime.with_name("DirectML.dll"))
                paths.insert(0, runtime.parents[2])
        else:
            python = installations.python(setup)
            program, paths = python.program, list(python.paths)

        def twin(path: Path) -> Path:
            return self._copies[-1].twin_of(path) if command.folder else path

        def spelled(word: str) -> str:
            """Spell a path as the host does. A binary's path leads into the private copy."""
            path = Path(word)
            binary = (
                command.folder and path.suffix.lower() in (".dll", ".exe") and os.path.isfile(path)
            )
            return there(twin(path.resolve())) if binary else spelled_for(self._space.host, word)

        given = {"DLL": dll.path, **self._given}
        environment = {f"DMLBISECT_{k}": there(v.absolute()) for k, v in given.items() if v}
        environment["DMLBISECT_ADAPTER"] = str(setup.adapter.index)
        words = [there(twin(program)), *map(spelled, command.arguments)]
        return Program(words, there(twin(Path.cwd())), environment, list(map(there, paths)), name)
