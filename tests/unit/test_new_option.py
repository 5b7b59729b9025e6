"""A toy session option is added to a copy of the package, and has to reach all its places."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import dmlbisect

from ..support import models

EDITS = {
    "_application/session_options.py": (
        "    io_binding: Annotated[bool, _IO_BINDING] = False\n",
        """    cpu_threads: Annotated[int | None, Option(
        name="cpu_threads", flags=("--cpu-threads",), metavar="N", help="Threads.", kind=int,
        read=lambda flag, given: int(given), words="{value} threads",
        lines=("py({value})", "cs({value});", "cpp({value});"))] = None\n""",
    ),
    "_worker/opening.py": (
        '''SessionOptions."""\n    import onnxruntime\n''',
        """    options.intra_op_num_threads = settings.get("cpu_threads") or 0\n""",
    ),
}
SCRIPT = """
import json, sys
from dataclasses import replace
from pathlib import Path
from dmlbisect import _api
from dmlbisect._application.session_file import session_file_of
from dmlbisect._commands.cli.main import _options, cli
from dmlbisect._report.lines import lines_for
from dmlbisect._trial.log import keys
from dmlbisect._trial.setup import Setup
from dmlbisect._worker import sessions
from dmlbisect._worker.protocol import Adapter

given = cli.commands["run"].make_context("run", ["tanh.onnx", "--cpu-threads", "3"]).params
del given["as_json"]
options = _options(given.pop("models"), given)
plain = Setup("1.24.4", "1.15.4", Adapter(0, "GPU", 1, 1, "1", False, True))
setup = replace(plain, own=options.session)
session = sessions.open_model("tanh.onnx", None, json.loads(json.dumps(setup.session)))
json.dump({
    "command": options.command_line(),
    "words": str(options.session),
    "api": _api._options((), {"cpu_threads": 3}).session == options.session,
    "file": session_file_of(Path("tanh.onnx")).options == options.session,
    "keys": [keys.conditions_text(each, "ab") for each in (plain, setup)],
    "worker": session.get_session_options().intra_op_num_threads,
    "lines": lines_for(setup.session, 0, "tanh.onnx", "1.24.4"),
}, sys.stdout)
"""


def test_two_edits_add_a_session_option(tmp_path):
    copy = shutil.copytree(Path(dmlbisect.__file__).parent, tmp_path / "copy" / "dmlbisect")
    for name, (anchor, addition) in EDITS.items():
        text = (copy / name).read_text("utf-8")
        assert text.count(anchor) == 1
        (copy / name).write_text(text.replace(anchor, anchor + addition), "utf-8")
    models.write(tmp_path, "tanh")
    Path("tanh.session.json").write_text('{"format": 1, "cpu_threads": 3}')
    environment = {**os.environ, "PYTHONPATH": str(copy.parent)}
    found = json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment))
    assert found["command"] == "dmlbisect run tanh.onnx --cpu-threads 3"
    assert (found["words"], found["api"], found["file"]) == ("3 threads", True, True)
    assert (found["keys"][1], found["worker"]) == (found["keys"][0] + " cpu_threads=3", 3)
    lines = [code.splitlines() for code in found["lines"].values()]
    assert all(map(list.__contains__, lines, ("py(3)", "cs(3);", "cpp(3);")))
