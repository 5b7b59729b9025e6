"""Native applications to capture: our own small one, and real ones from their makers' packages."""

import shutil
from pathlib import Path

from dmlbisect._env.compiler import compile_for_windows
from dmlbisect._util import files
from dmlbisect._util.version import Version

from ..support import models

NEGATION = "(float[1, 8, 16] x) => (float[1, 8, 16] y) { y = Neg(x) }"


def client_application(space, folder, wheel="1.24.4"):
    """Builds support/client.c in `folder`, with a wheel's DLLs and the models glu and negation."""
    capi = space.sandboxes.get(Version.parse(wheel)).own_dll.parent
    folder.mkdir(parents=True)
    compile_for_windows(space, [Path(models.__file__).with_name("client.c")], folder / "client.exe")
    shutil.copyfile(capi / "onnxruntime.dll", folder / "engine.dll")
    files.link_or_copy(capi / "DirectML.dll", folder / "DirectML.dll")
    models.write(folder, "glu").inputs.unlink()
    models.save(folder, "negation", models.parsed(NEGATION), {}).inputs.unlink(missing_ok=True)
    return folder


def run_program(space, program, *arguments):
    """Runs it in its own folder, and returns the exit code and the output."""
    words = [word if isinstance(word, str) else space.host.path(word) for word in arguments]
    code = (child := space.host.spawn(program, words, log := program.with_name("said"))).wait(600)
    child.end()
    space.host.close()
    return code, log.read_text(errors="replace")
