"""Keeps a kit's result on disk as it grows, so that any end leaves what was known by then."""

import ctypes
import importlib.metadata
import platform
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._formats.kit import GpuFinding, KitResult, ModelFinding, write_result
from .._util import Progress, files
from .._worker.protocol import Adapter
from .layout import POLICY, RESULT
from .manifest import Manifest
from .policy import own_policy, policy_text
from .public import Public
from .words import headline, in_words


class ResultFile:
    def __init__(
        self,
        manifest: Manifest,
        out: Path,
        check: dict[str, Any],
        folders: Sequence[Path],
        progress: Progress,
    ) -> None:
        """`check` goes into the policy, where the next start finds it. `folders` are private."""
        self._manifest, self._out, self._check, self._progress = manifest, out, check, progress
        self._public = Public((out, *folders))
        tool, names = importlib.metadata.version("dmlbisect"), (m.name for m in manifest.models)
        self.result = KitResult(manifest.digest, tool, _windows(), (*names,))
        self._exit_code: int | None = None

    def begin(self, step: str) -> None:
        self._progress.say(f"{step[0].upper()}{step[1:]} ...")
        self.update(running=step)

    def rests_on(self, paths: Iterable[Path]) -> None:
        """Have a later start check again if one of these files has changed."""
        self._check["files"] |= {str(path): files.digest(path) for path in paths}

    def list_gpus(self, adapters: Sequence[Adapter]) -> None:
        """Take the GPUs, the first of which is the application's."""
        gpus = (
            GpuFinding(a.index, a.name, a.vendor_id, a.device_id, a.driver, a is adapters[0])
            for a in adapters
        )
        self.update(gpus=(*gpus,))

    def put(self, adapter: Adapter, finding: ModelFinding) -> None:
        def with_finding(gpu: GpuFinding) -> GpuFinding:
            models = {each.model: each for each in (*gpu.models, finding)}
            return replace(gpu, models=(*models.values(),)) if gpu.index == adapter.index else gpu

        self.update(gpus=(*map(with_finding, self.result.gpus),))

    def finish(self, exit_code: int | None, sentence: str = "") -> None:
        """End the result. With no `exit_code`, the next start repeats the check."""
        self._exit_code = exit_code
        self.update(running=None, headline=sentence)

    def update(self, **changes: Any) -> None:
        result = replace(self.result, **{"headline": "", **changes})
        sentence = result.headline or headline(result, is_survey=self._manifest.is_survey)
        self.result = replace(result, headline=sentence)
        result = self._public.result(self.result)
        write_result(self._out / RESULT, result, in_words(result))
        check = self._check | {"exit_code": self._exit_code}
        files.write(self._out / POLICY, policy_text(own_policy(result) | {"check": check}))


def _windows() -> str:
    is_wine = sys.platform == "win32" and hasattr(ctypes.WinDLL("ntdll"), "wine_get_version")
    return f"Windows {platform.version()}" + (", under Wine" if is_wine else "")
