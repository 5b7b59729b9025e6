"""What an editor and a type checker see of the Python API."""

import inspect
from pathlib import Path

import pytest

import dmlbisect
from dmlbisect._application.session_options import OPTIONS
from dmlbisect._arguments import SessionArguments
from dmlbisect._commands.cli.main import cli

# The flags that have another name as an argument, or none.
_OTHERS = {
    "models": "model",
    "no_proof": "proof",
    "no_catalogue": "catalogue",
    "as_json": "progress",
}


def test_each_session_option_is_a_typed_argument():
    assert SessionArguments.__annotations__.keys() == {each.name for each in OPTIONS.values()}


@pytest.mark.parametrize("name", ["run", "fix"])
def test_each_flag_is_a_named_argument_with_a_type(name):
    arguments = inspect.signature(getattr(dmlbisect, name)).parameters
    flags = {_OTHERS.get(p.name, p.name) for p in cli.commands[name].params}
    assert arguments.keys() == flags - {"applies", "undo", "max_size"}  # These are for programs.
    assert all(each.annotation is not each.empty for each in arguments.values())


def test_the_package_says_that_it_has_types():
    assert Path(dmlbisect.__file__).with_name("py.typed").is_file()
