"""Checks that each command which the tool prints is one that it would take."""

import json
import re
import shlex
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dmlbisect._commands.cli.main import _options, cli
from dmlbisect._commands.pin.choice import choose
from dmlbisect._commands.selftest import steps_named
from dmlbisect._env.runtime import too_new
from dmlbisect._faults.catalogue import fault_named
from dmlbisect._model.model import read_model
from dmlbisect._reduce.fault import require_fault
from dmlbisect._trial.log.folder import RunFolder
from dmlbisect._trial.log.several import folders_in, is_a_run, is_several
from dmlbisect._util.version import Version

_COMMAND = re.compile(r"(?:^ *|: |`)dmlbisect ([a-z]+)((?: [^`\n]*)?)(?:`|$)", re.MULTILINE)
_EXAMPLES = {"VERSION": "1.12.1"}  # for a word that the user has to fill in


def check_commands(*texts):
    """Checks those in `texts`, and those in the reports under the current folder."""
    reports = [*Path().glob("*/report.md"), *Path().glob("dmlbisect-runs/*/report.md")]
    reports = [file for file in reports if RunFolder.is_at(file.parent)]
    blocks = [b for file in reports for b in file.read_text("utf-8").split("```")[1::2]]
    for text in [*(line for each in texts for line in _strings(each)), *blocks]:
        for name, rest in _COMMAND.findall(text):
            if name in cli.commands and rest:
                try:
                    _validate(name, [_EXAMPLES.get(word, word) for word in _words(rest)])
                except Exception as error:
                    raise AssertionError(f"It printed `dmlbisect {name}{rest}`: {error}") from error


def _strings(text):
    with suppress(ValueError):
        return list(_leaves(json.loads(text)))
    return [text]


def _leaves(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)


def _words(line):
    if sys.platform != "win32":
        return shlex.split(line)
    return [word.strip("\"'") for word in shlex.split(line, posix=False)]


def _runs(folder):
    return folders_in(folder).values() if is_several(folder) else [RunFolder.read(folder)]


def _validate(name, words):
    given = cli.commands[name].make_context(name, [*words]).params
    for flag in ("as_json", "max_size", "applies"):
        given.pop(flag, None)
    if name == "fix" and (folder := given.pop("undo")):
        assert folder.is_dir()
    elif name in ("check", "fix") and "--" in words:
        assert (given["models"], words[-1] != "--") == ((), True)
    elif name in ("run", "check"):
        options = _options(given.pop("models"), given)
        assert replace(options, searches=name == "run").problem() == ""
        if options.ort and options.model and options.model.is_file():
            assert not too_new(read_model(options.model), Version.parse(options.ort))
    elif name == "fix":
        for flag in ("output", "no_proof", "no_catalogue", "budget", "result"):
            del given[flag]
        options = _options(given.pop("models"), given)
        assert replace(options, searches=name == "run").problem() == ""
        for folder in _runs(options.model) if is_a_run(options.model) else ():
            assert not folder.answer().asked.command
        assert options.model.exists()
    elif name == "selftest":
        assert steps_named(given["steps"])
    elif name == "faults" and given["name"]:
        assert fault_named(given["name"])
    elif name == "explain":
        require_fault(RunFolder.read(given["run_dir"]).answer())
    elif name == "report":
        assert all(run.answer() for folder in given["run_dirs"] for run in _runs(folder))
    elif name == "pin" and given["what"]:
        choose(given["what"], given["pin_file"])
