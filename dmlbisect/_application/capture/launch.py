"""Says how the user's program is started, and puts the recorders in its way."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..._env.host.host import Host
from ..._env.workspace import Workspace
from ..._util import files
from ..standalone import standalone
from . import hook, recorder

HOOK = "sitecustomize.py"


@dataclass(frozen=True)
class Recorders:
    """Where the recorders write, and the folder that holds the one for Python."""

    recordings: Path
    limit: int  # in bytes
    hooks: Path

    @classmethod
    def set_up(cls, space: Workspace, recordings: Path, limit: int) -> "Recorders":
        hooks = space.scratch / "hook"
        files.write(hooks / "recorder.py", standalone(Path(recorder.__file__)).encode())
        shutil.copyfile(hook.__file__, hooks / HOOK)
        return cls(recordings, limit, hooks)

    @property
    def were_loaded(self) -> bool:
        return (self.hooks / "loaded").exists()


@dataclass(frozen=True)
class Launch:
    host: Host
    program: Path
    arguments: Sequence[str]
    environment: str = ""  # the folder that holds the user's own onnxruntime
    packages: Sequence[Path] = ()  # those of a sandbox
    variables: dict[str, str] = field(default_factory=dict)
    folder: Path = field(default_factory=Path.cwd)

    def run(self, recorders: Recorders) -> int:
        variables = {"DMLBISECT_RECORDING": self.host.path(recorders.recordings), **self.variables}
        paths = [recorders.hooks, *self.packages]
        return self.host.call(self.program, self.arguments, variables, paths, self.folder)
