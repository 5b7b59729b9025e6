"""Trials of the user's own program."""

import itertools
import os
from functools import cached_property
from pathlib import Path

from .._env.sandbox.theirs import PrivateCopy
from .._env.workspace import Workspace
from .._judge.judgement import Measurement
from .._judge.verdict import Verdict
from .._search.options import Options
from .._util import files
from .._util.errors import InputError
from .codes import named_exit
from .command import Command
from .evidence import last_words
from .exits import asks_to_stop, examine_program
from .kit import Kit
from .log.answer import AnswerRecord
from .log.folder import RunFolder
from .log.records import TrialRecord
from .pool import bare_python, let_gpu_rest, run_worker
from .worker.protocol import Program

DEFAULT_TIMEOUT = 600


class ProgramRig:
    def __init__(
        self, space: Workspace, folder: RunFolder, options: Options, command: Command
    ) -> None:
        self._space, self._folder, self._options, self._command = space, folder, options, command
        self._timeout = options.timeout or DEFAULT_TIMEOUT
        named = [*command.files, *filter(None, [options.model, *map(Path, options.inputs)])]
        self._subject = options.command, Path.cwd(), [files.digest(f) for f in named if f.is_file()]

    def logged(self, kit: Kit, baseline: Kit | None) -> list[TrialRecord]:
        """Only those of a run that was cut short: what else the program reads is not known."""
        key, backwards = self._key(kit), reversed(self._folder.records)
        recent = itertools.takewhile(lambda r: not isinstance(r, AnswerRecord), backwards)
        return [
            record
            for record in reversed(list(recent))
            if isinstance(record, TrialRecord) and record.key == key
            if (found := self.measure(record).failure) and found[0] is not Verdict.UNTESTABLE
        ]

    def run(self, kit: Kit, baseline: Kit | None) -> TrialRecord:
        space, program = self._space, self._program(kit)
        with (
            space.progress.working(f"Running the command with DirectML {kit.setup.directml}"),
            run_worker(space, bare_python(space), [], None, self._timeout, None, program) as done,
        ):
            ending = done[0]
        space.host.close()  # ends what the program left running
        if (code := ending.report.program_exit) and asks_to_stop(code):
            raise InputError(
                f"The command ended with {named_exit(code)} on DirectML {kit.setup.directml}"
                f"{last_words(ending)}\nA code above 127 stops the search. Have it exit with 0 "
                "for good, 1 for bad and 125 to skip."
            )
        record = kit.record(ending, self._key(kit), space.host_facts.build)
        self._folder.append(record)
        let_gpu_rest(space, ending)
        return record

    def measure(self, record: TrialRecord) -> Measurement:
        assert record.ending
        assert record.dll_sha256
        return Measurement(record.dll_sha256, examine_program(record.ending, record.dll_sha256))

    @cached_property
    def _copies(self) -> list[PrivateCopy]:
        space, command = self._space, self._command
        ours = [space.cache.home, self._folder.path]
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

    def _program(self, kit: Kit) -> Program:
        space, command, there = self._space, self._command, self._space.host.path
        assert kit.dll
        for copy in self._copies:
            copy.swap(kit.dll.path)
        if command.program:
            program, paths = command.program, [c.folder.parent for c in self._copies]
            paths = paths[:1] if command.packages else []
        else:
            python = kit.python(space)
            program, paths = python.program, list(python.paths)

        def twin(path: Path) -> Path:
            return self._copies[-1].twin_of(path) if command.folder else path

        def spelled(word: str) -> str:
            """A binary of the application has to be the copy's, as in `dotnet app.dll`."""
            path = Path(word)
            binary = (
                command.folder and path.suffix.lower() in (".dll", ".exe") and os.path.isfile(path)
            )
            whole = path.is_absolute() and len(path.parts) > 2 and os.path.exists(path.parent)
            return there(twin(path.resolve())) if binary else there(path) if whole else word

        options = self._options
        given = {"DLL": kit.dll.path, "MODEL": options.model}
        given |= {"INPUTS": Path(options.inputs[0])} if options.inputs else {}
        environment = {f"DMLBISECT_{k}": there(v.absolute()) for k, v in given.items() if v}
        environment["DMLBISECT_ADAPTER"] = str(kit.setup.adapter.index)
        words = [there(twin(program)), *map(spelled, command.arguments)]
        return Program(words, there(twin(Path.cwd())), environment, list(map(there, paths)))

    def _key(self, kit: Kit) -> str:
        host = self._space.host_facts.build
        return files.text_digest(*self._subject, kit.identity, host, self._timeout)
