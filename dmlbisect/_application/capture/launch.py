"""Says how the user's program is started, and puts the recorders in its way."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..._env.host.host import Host
from ..._env.workspace import Workspace
from ..._util import files
from ..standalone import standalone
from . import hook, recorder
from .native.build import LAUNCHER, RECORDER, native_tools

HOOK = "sitecustomize.py"


@dataclass(frozen=True)
class Recorders:
    """Where the recorders write, and the folder that holds the one for Python."""

    recordings: Path
    hooks: Path

    @classmethod
    def set_up(cls, space: Workspace, recordings: Path) -> "Recorders":
        hooks = space.scratch / "hook"
        files.write(hooks / "recorder.py", standalone(Path(recorder.__file__)).encode())
        shutil.copyfile(hook.__file__, hooks / HOOK)
        return cls(recordings, hooks)

    @property
    def were_loaded(self) -> bool:
        return any((folder / "loaded").exists() for folder in (self.hooks, self.recordings))


@dataclass(frozen=True)
class Launch:
    host: Host
    program: Path
    arguments: Sequence[str]
    environment: str = ""  # the folder that holds the user's own onnxruntime
    packages: Sequence[Path] = ()  # those of a sandbox
    native_recorder: Path | None = None

    def with_native_recorder(self, space: Workspace) -> "Launch":
        """A Python loads it by itself."""
        return replace(self, native_recorder=native_tools(space) / RECORDER)

    def through_launcher(self, space: Workspace) -> "Launch":
        words = [self.host.path(self.program), *self.arguments]
        launch = self.with_native_recorder(space)
        return replace(launch, program=native_tools(space) / LAUNCHER, arguments=words)

    def run(self, recorders: Recorders) -> int:
        places = {"RECORDING": recorders.recordings, "RECORDER": self.native_recorder}
        variables = {f"DMLBISECT_{k}": self.host.path(path) for k, path in places.items() if path}
        paths = [recorders.hooks, *self.packages]
        return self.host.call(self.program, self.arguments, variables, paths, Path.cwd())
